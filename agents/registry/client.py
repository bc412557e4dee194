"""Schemas by their ids. A schema never changes, so the registry is asked for each once.

Only the registry's own word that it has no such schema counts against a record. Any other failure, a refused login or
a proxy's 404 included, says nothing of the record, which must wait.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from lagrules.agents import clock
from lagrules.models.errors import ConfigError, RegistryError
from lagrules.models.registry import SchemaRegistry

if TYPE_CHECKING:
    from confluent_kafka import schema_registry

_TIMEOUT_SECONDS = 5
_LEAST_PAUSE_SECONDS = 1
_PAUSE_IN_ATTEMPTS = 4
"""Other groups' records wait during an attempt, so one that timed out is not soon repeated."""
_NO_SUCH_SCHEMA = 40403


class Schema(NamedTuple):
    format: str
    text: str
    references: dict[str, str]
    """The texts that it needs, by name, each after those that it needs in turn."""


class Registry:
    def __init__(self, options: SchemaRegistry) -> None:
        self._options = options
        self._schemas: dict[int, Schema] = {}
        self._failure, self._retry_at = "", 0.0
        self._client = self._connect()

    def schema(self, id: int) -> Schema | None:
        """None if the registry has none of that id. A `RegistryError` means that it could not be asked."""
        if id not in self._schemas:
            if (began := clock.seconds()) < self._retry_at:
                raise RegistryError(self._failure)
            try:
                self._schemas[id] = self._fetch(id)
            except Exception as error:  # The client passes on whatever HTTP, TLS and a reply's parsing raise.
                if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                    return None
                ended = clock.seconds()
                self._retry_at = ended + max(_LEAST_PAUSE_SECONDS, _PAUSE_IN_ATTEMPTS * (ended - began))
                self._failure = f"the schema registry at {self._options.url} {_what_happened(error)}"
                raise RegistryError(self._failure) from None
        return self._schemas[id]

    def _connect(self) -> "schema_registry.SchemaRegistryClient":
        # Imported here, since it takes a fifth of a second that a worker without a registry need not spend.
        from confluent_kafka.schema_registry import SchemaRegistryClient

        options = self._options
        files = {"ca": options.ca_file, "certificate": options.certificate_file, "key": options.key_file}
        tls = {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
        if options.key_file:
            # Without a password, OpenSSL would ask for one on the terminal.
            tls["ssl.key.password"] = os.environ.get(options.key_password_env, "")
        login = {"basic.auth.user.info": f"{options.username}:{options.password()}"} if options.username else {}
        patience = {"timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        try:
            return SchemaRegistryClient({"url": options.url, **patience, **tls, **login})
        except OSError as error:
            named = ", ".join(str(path) for path in files.values() if path)
            hint = f"; an encrypted key needs {options.key_password_env}" if options.key_file else ""
            raise ConfigError(f"schema_registry: cannot use {named}: {error}{hint}") from None

    def _fetch(self, id: int) -> Schema:
        schema = self._client.get_schema(id)
        return Schema((schema.schema_type or "avro").lower(), schema.schema_str or "", dict(self._references(schema)))

    def _references(self, schema: "schema_registry.Schema") -> Iterator[tuple[str, str]]:
        for each in schema.references or () if schema.schema_type != "JSON" else ():
            version = self._client.get_version(str(each.subject), each.version or "latest", deleted=True)
            yield from self._references(version.schema)
            yield str(each.name), version.schema.schema_str or ""


def _what_happened(error: Exception) -> str:
    status = getattr(error, "http_status_code", None)
    if status in (401, 403):
        return (
            f"refuses us (HTTP {status}); check schema_registry.username, its password, and its right to read schemas"
        )
    if status == 404:
        return "answers 404, and not as a registry does; check schema_registry.url, and its path"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"has a certificate that we do not trust ({error}); check schema_registry.ca_file"
    return f"does not answer ({f'HTTP {status}' if status else str(error)[:200] or type(error).__name__})"
