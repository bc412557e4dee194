"""Where the schema registry is, and how to be let in."""

from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from lagrules.models.kafka import LOOPBACK_HOSTS, read_secret
from lagrules.models.options import Options


class SchemaRegistry(Options):
    url: str
    """Several, separated by commas, are tried in turn."""
    username: str | None = None
    password_env: str = "LAGRULES_REGISTRY_PASSWORD"
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password_env: str = "LAGRULES_REGISTRY_KEY_PASSWORD"

    def password(self) -> str:
        return read_secret(self.password_env, "schema_registry.username needs a password")

    @field_validator("url")
    @classmethod
    def _check_addresses(cls, url: str) -> str:
        addresses = url.replace(",", " ").split()
        for parts in map(urlsplit, addresses or [""]):
            if "@" in parts.netloc:
                raise ValueError("it must hold no login; set username, and the password in the environment")
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("write it like https://registry.example:8081")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        in_the_clear = [parts.hostname for parts in map(urlsplit, self.url.split(",")) if parts.scheme == "http"]
        if in_the_clear and (self.ca_file or self.certificate_file):
            raise ValueError("ca_file and certificate_file need a url with https://")
        if self.username and not set(LOOPBACK_HOSTS).issuperset(in_the_clear):
            raise ValueError("username needs a url with https://, or the password would travel in the clear")
        return self
