"""A group of sensors as a worker needs it: its settings, its topics, and how long to wait for its readings."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from lagrules.models.alerts import AlertOptions
from lagrules.models.errors import ConfigError
from lagrules.models.invalidation import Invalidates, Stored
from lagrules.models.kafka import TOPIC_PATTERN
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.sources import SourceOptions
from lagrules.models.spans import DAY_MS, MINUTE_MS, Duration, PositiveDuration, Span

WHOLE_RECORD = "."
"""As `records`, it says that the record is itself the list."""


def _whether_of_lanes(group: "Group") -> dict[str, str]:
    return {"fields.lane": "set" if "lane" in group.fields else "unset"}


class Group(Settings, SourceOptions):
    sensors: tuple[str, ...] = Field(min_length=1, max_length=MAX_SENSORS)
    step: PositiveDuration
    topic: str | dict[str, str] = "sensors.{sensor}"
    records: str | None = Field(None, min_length=1)
    fields: Annotated[dict[str, str], Invalidates(Stored.HISTORY, _whether_of_lanes)] = Field(default_factory=dict)
    period: Annotated[PositiveDuration | None, Invalidates(Stored.VERDICTS)] = None
    forecast_wait: Duration = Span(30_000)
    alerts: AlertOptions | None = Field(default_factory=AlertOptions)

    def topic_of(self, sensor: str) -> str:
        return self.topic[sensor] if isinstance(self.topic, dict) else self.topic.replace("{sensor}", sensor)

    def shares_topic(self, sensor: str) -> bool:
        """Whether the sensor's records must say whose they are."""
        if isinstance(self.topic, str):
            return "{sensor}" not in self.topic
        return "sensor" in self.fields or len(self.sensors_by_topic[self.topic[sensor]]) > 1

    @cached_property
    def sensors_by_topic(self) -> dict[str, list[str]]:
        sensors: dict[str, list[str]] = {}
        for sensor in self.sensors:
            sensors.setdefault(self.topic_of(sensor), []).append(sensor)
        return sensors

    @cached_property
    def borrowed(self) -> frozenset[str]:
        """The sensors that it holds only as neighbours. Another group of its network speaks for them."""
        return frozenset()

    @property
    def paths(self) -> dict[str, str]:
        """Where a reading has each thing that is read of it."""
        names = ["time", *(self.measures or ["state"]), *(["quality"] if self.min_quality is not None else [])]
        return {name: name for name in names} | self.fields

    @property
    def stores(self) -> Stored:
        return Stored.HISTORY if self.method == "exact" else Stored.HISTORY | Stored.LOSSY_SUMMARY

    @property
    def topics(self) -> tuple[str, ...]:
        return tuple(self.sensors_by_topic)

    @property
    def lateness_span(self) -> Span:
        return self.lateness or Span(max(DAY_MS, self.grace_ms))

    @property
    def lateness_ms(self) -> int:
        return self.lateness_span.ms

    @property
    def grace_ms(self) -> int:
        return self.grace.ms if self.grace else max(2 * self.step.ms, MINUTE_MS)

    @property
    def idle_timeout_ms(self) -> int:
        return self.idle_timeout.ms if self.idle_timeout else max(2 * self.step.ms, 10 * MINUTE_MS)

    @field_validator("alerts", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="before")
    @classmethod
    def _default_window(cls, values: Any) -> Any:
        if isinstance(values, dict) and "step" in values and values.get("window") is None:
            monthly = re.search("mo|y", str(values["step"]))
            return {**values, "window": "1200mo" if monthly else "28d"}
        return values

    @model_validator(mode="after")
    def _check_group(self) -> Self:
        if isinstance(self.topic, dict) and (without := set(self.sensors) - set(self.topic)):
            raise ValueError(f"topic: the table has no topic for sensor {min(without)!r}")
        for topic in dict.fromkeys(map(self.topic_of, self.sensors)):
            if not re.fullmatch(TOPIC_PATTERN, topic):
                raise ValueError(
                    f"topic: Kafka does not accept the name {topic!r} (only letters, digits, '.', '_' and '-'); "
                    "give topic as a table from sensor to topic"
                )
        for measure, classes in self.states.items():
            if strangers := {*classes.by_sensor, *classes.labels_by_sensor} - set(self.sensors):
                raise ValueError(f"states.{measure}.by_sensor: {min(strangers)!r} is not one of the sensors")
        if self.alerts:
            try:
                self.alerts.within_ticks(self)
            except ConfigError as error:
                raise ValueError(str(error)) from None
        if unknown := set(self.fields) - {"time", "sensor", "lane", "quality", *(self.measures or ["state"])}:
            raise ValueError(f"fields: {min(unknown)!r} is not time, sensor, lane, quality or a measure under states")
        if "lane" in self.fields and not self.measures:
            raise ValueError("fields.lane: ready-made states cannot be combined; give the numbers' cuts under states")
        return self
