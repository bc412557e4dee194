"""Where Kafka is, how to be let in, and what our topics are called."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from lagrules.models.errors import ConfigError
from lagrules.models.options import Options
from lagrules.models.properties import Property, check_property

TOPIC_PATTERN = r"[A-Za-z0-9._-]{1,249}"
OUTPUT_TOPICS = "rules", "status", "events", "forecasts", "alerts", "rejected", "flow-rules"
OWN_TOPICS = "readings", "changelog", "progress", "placements", *OUTPUT_TOPICS
LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"

_BROKER = re.compile(r"(?:\w+://)?(?P<host>[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?/?")


class OAuth(Options):
    """Where tokens come from: a server that takes client credentials, or a file that something else keeps fresh."""

    token_url: str | None = None
    client_id: str | None = None
    client_secret_env: str = "LAGRULES_KAFKA_CLIENT_SECRET"
    scope: str | None = None
    audience: str | None = None
    ca_file: Path | None = None
    token_file: Path | None = None
    extensions: dict[Annotated[str, StringConstraints(pattern="^[A-Za-z]+$")], str] = Field(default_factory=dict)

    def client_secret(self) -> str:
        return read_secret(self.client_secret_env, "kafka.oauth needs a client secret")

    @field_validator("token_url")
    @classmethod
    def _keeps_the_secret(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if "@" in parts.netloc:
            raise ValueError("it must hold no login; set client_id, and the secret in the environment")
        schemes = ("https", "http") if parts.hostname in LOOPBACK_HOSTS else ("https",)
        if url and not (parts.hostname and parts.scheme in schemes):
            raise ValueError("it must start with https://, or the client secret would travel in the clear")
        return url

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.token_url) == bool(self.token_file) or bool(self.token_url) != bool(self.client_id):
            raise ValueError("give either token_url and client_id, or token_file")
        return self


class Kafka(Options):
    brokers: str = Field("localhost:9092", min_length=1)
    prefix: str = Field("lagrules", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    format: Literal["json", "msgpack"] = "json"
    partitions: int = Field(8, ge=1, le=1000)
    replication: int | None = Field(None, ge=1)
    create_topics: bool = True
    session_timeout_seconds: float = Field(8, ge=1)
    tls: bool = False
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password_env: str = "LAGRULES_KAFKA_KEY_PASSWORD"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    username: str | None = None
    password_env: str = "LAGRULES_KAFKA_PASSWORD"
    oauth: OAuth | None = None
    properties: dict[str, Property] = Field(default_factory=dict)

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def password(self) -> str:
        return read_secret(self.password_env, "kafka.sasl_mechanism needs a password")

    def key_password(self) -> str:
        return read_secret(self.key_password_env, "kafka.key_file is encrypted")

    @field_validator("brokers")
    @classmethod
    def _as_both_clients_read_them(cls, brokers: str) -> str:
        """`host:port,host:port`. A listener's name in front says nothing that `tls` and `sasl_mechanism` do not."""
        addresses = []
        for number, entry in enumerate(brokers.replace(",", " ").split() or [""], 1):
            match = _BROKER.fullmatch(entry)
            # The entry is not shown, since it may hold a password.
            if not match or not 0 < int(match["port"] or 9092) < 65536:
                raise ValueError(f"address {number} is not of the form host:port, or [address]:port for IPv6")
            addresses.append(f"{match['host']}:{match['port'] or 9092}")
        return ",".join(addresses)

    @model_validator(mode="before")
    @classmethod
    def _encrypts_if_the_address_says_so(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and "SSL://" in str(values.get("brokers")).upper() and not values.get("tls"):
            raise ValueError("brokers has an address with SSL://, which needs tls = true")
        return values

    @field_validator("properties", mode="before")
    @classmethod
    def _only_harmless(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        properties, faults = dict(_with_dotted_names(given)), []
        for name in properties:
            try:
                check_property(name)
            except ValueError as fault:
                faults.append(str(fault))
        if faults:
            raise ValueError("; ".join(faults))
        return properties

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.oauth):
            raise ValueError('sasl_mechanism = "OAUTHBEARER" and [kafka.oauth] go together')
        if self.oauth and self.username:
            raise ValueError("OAUTHBEARER takes oauth.client_id, and no username")
        if not self.oauth and bool(self.sasl_mechanism) != bool(self.username):
            raise ValueError("sasl_mechanism and username go together")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        if (self.ca_file or self.certificate_file) and not self.tls:
            raise ValueError("ca_file and certificate_file need tls = true")
        if self.sasl_mechanism and "tls" not in self.model_fields_set:
            raise ValueError("sasl_mechanism needs tls = true, or tls = false to log in over an open connection")
        return self


def read_secret(variable: str, need: str) -> str:
    if not (secret := os.environ.get(variable)):
        raise ConfigError(f"{need}: set {variable} in the environment")
    return secret


def _with_dotted_names(table: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `client.rack = "a"`, without quotes, as a table in a table."""
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _with_dotted_names(value, f"{start}{name}.")
        else:
            yield f"{start}{name}", value
