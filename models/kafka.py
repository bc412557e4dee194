"""Where Kafka is, how to be let in, and what our topics are called."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from lagrules.models.errors import ConfigError
from lagrules.models.options import Options

TOPIC_PATTERN = r"[A-Za-z0-9._-]{1,249}"
OWN_TOPICS = "readings changelog progress placements rules status events forecasts rejected flow-rules".split()  # noqa: SIM905


class Kafka(Options):
    brokers: str = Field("localhost:9092", min_length=1)
    prefix: str = Field("lagrules", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    format: Literal["json", "msgpack"] = "json"
    partitions: int = Field(8, ge=1, le=1000)
    replication: int | None = Field(None, ge=1)
    session_timeout_seconds: float = Field(8, ge=1)
    tls: bool = False
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password_env: str = "LAGRULES_KAFKA_PASSWORD"

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def password(self) -> str:
        if not (password := os.environ.get(self.password_env)):
            raise ConfigError(f"kafka.sasl_mechanism needs a password: set {self.password_env} in the environment")
        return password

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.sasl_mechanism) != bool(self.username):
            raise ValueError("sasl_mechanism and username go together")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        if (self.ca_file or self.certificate_file) and not self.tls:
            raise ValueError("ca_file and certificate_file need tls = true")
        if self.sasl_mechanism and "tls" not in self.model_fields_set:
            raise ValueError("sasl_mechanism needs tls = true, or tls = false to log in over an open connection")
        return self
