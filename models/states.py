"""How values become states: cuts and labels for each measure, names for states, and what stands for no reading."""

import unicodedata
from functools import cached_property
from itertools import pairwise, product
from math import isfinite, prod
from typing import Annotated, Self

from pydantic import Field, model_validator

from lagrules.models.invalidation import Invalidates, Stored
from lagrules.models.measures import is_speed
from lagrules.models.options import Options

TRENDS = ("falling", "steady", "rising")
MAX_COMBINATIONS = 1000
_DEFAULT_LABELS = {2: ("low", "high"), 3: ("low", "medium", "high")}

Scale = tuple[tuple[str, ...], ...]
"""A sensor's labels for each measure."""


class Classes(Options):
    """The classes of one measure, from low to high. A value on a cut goes above it."""

    cuts: tuple[float, ...] = Field(min_length=1)
    labels: tuple[str, ...] = ()
    by_sensor: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    labels_by_sensor: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The labels, or plain ones where none are given."""
        return self.labels or plain_labels(len(self.cuts) + 1)

    def cuts_of(self, sensor: str) -> tuple[float, ...]:
        return self.by_sensor.get(sensor, self.cuts)

    def names_of(self, sensor: str) -> tuple[str, ...]:
        return self.labels_by_sensor.get(sensor) or self.names

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_classes("", self.cuts, self.names)
        for sensor in {**self.by_sensor, **self.labels_by_sensor}:
            if sensor not in self.labels_by_sensor and len(self.cuts_of(sensor)) != len(self.cuts):
                raise ValueError(f"by_sensor.{sensor} needs {len(self.cuts)} values, as cuts has, or labels of its own")
            _check_classes(sensor, self.cuts_of(sensor), self.names_of(sensor))
        return self


def _classes(options: "StateOptions") -> dict[str, object]:
    """Sensor by sensor, so that one can be added with cuts of its own."""
    meaning: dict[str, object] = {"the measures": list(options.measures)}
    meaning["states"] = options.states_of("")
    for measure, classes in options.states.items():
        for sensor in getattr(options, "sensors", ()):
            meaning[f"states.{measure}.cuts of {sensor}"] = list(classes.cuts_of(sensor))
            meaning[f"states.{measure}.labels of {sensor}"] = list(classes.names_of(sensor))
    return meaning


def _names(options: "StateOptions") -> dict[str, object]:
    return {"names": sorted((name, sorted(named)) for name, named in options.names.items())}


def _missing(options: "StateOptions") -> dict[str, object]:
    texts = {text for text in options.missing if finite_number(text) is None}
    return {"missing": [*sorted(options.missing_numbers), *sorted(texts)]}


def plain_labels(count: int) -> tuple[str, ...]:
    return _DEFAULT_LABELS.get(count) or tuple(f"class{i + 1}" for i in range(count))


def _check_classes(sensor: str, cuts: tuple[float, ...], labels: tuple[str, ...]) -> None:
    whose = sensor and f" of {sensor}"
    if any(low >= high for low, high in pairwise(cuts)):
        raise ValueError(f"{f'by_sensor.{sensor}' if sensor else 'cuts'} must rise, and {list(cuts)} does not")
    if len(labels) != len(cuts) + 1:
        raise ValueError(f"{len(cuts)} cuts{whose} need {len(cuts) + 1} labels, not {len(labels)}")
    if len(set(labels)) < len(labels) or not all(labels):
        raise ValueError(f"labels{whose} must differ from each other, and none may be empty")


class StateOptions(Options):
    states: Annotated[dict[str, Classes], Invalidates(Stored.HISTORY, _classes)] = Field(
        default_factory=dict, description="Cuts and labels for each measure."
    )
    names: Annotated[dict[str, tuple[str, ...]], Invalidates(Stored.HISTORY, _names)] = Field(
        default_factory=dict, description="Names for combinations of classes, such as jammed=low/high."
    )
    missing: Annotated[tuple[float | str, ...], Invalidates(Stored.HISTORY, _missing)] = Field(
        (), description="Values that stand for no reading, such as -1."
    )

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(self.states)

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        """The numbers among `missing`, also those given as text, as the command line gives them."""
        return frozenset(number for number in map(finite_number, self.missing) if number is not None)

    def state_of(self, text: str) -> str | None:
        """The state that a ready-made text stands for, or None if it says that there is no reading.

        >>> options = StateOptions(names={"wet": ("rain", "snow")}, missing=(-1, "ERR"))
        >>> [options.state_of(text) for text in (" rain", "dry", "", "ERR", "-1.0")]
        ['wet', 'dry', None, None, None]
        """
        text = unicodedata.normalize("NFC", text.strip())
        if not text or text in self.missing or (self.missing_numbers and finite_number(text) in self.missing_numbers):
            return None
        return self._name_of.get(text, text)

    def scale_of(self, sensor: str) -> Scale:
        return tuple([classes.names_of(sensor) for classes in self.states.values()])

    @property
    def scales(self) -> list[Scale]:
        """That of most sensors, and then those of sensors with labels of their own."""
        own = (sensor for classes in self.states.values() for sensor in classes.labels_by_sensor)
        usual = tuple(classes.names for classes in self.states.values())
        return list(dict.fromkeys([usual, *map(self.scale_of, own)])) if self.states else []

    def combinations(self, scale: Scale | None = None) -> dict[tuple[str, ...], str]:
        """The state of each combination of classes, with the last measure changing fastest, on one scale or all."""
        every = (labels for each in (self.scales if scale is None else [scale]) if each for labels in product(*each))
        return {labels: self._name_of.get("/".join(labels), "/".join(labels)) for labels in every}

    def states_of(self, sensor: str) -> list[str]:
        """The states that a sensor's classes give it; none for ready-made states."""
        return self.states_on(self.scale_of(sensor))

    def states_on(self, scale: Scale) -> list[str]:
        return list(dict.fromkeys(self.combinations(scale).values()))

    def extreme_states(self, scale: Scale) -> set[str]:
        """Those in which some measure is in its lowest or its highest class."""
        return {
            state
            for labels, state in self.combinations(scale).items()
            if any(label in (names[0], names[-1]) for label, names in zip(labels, scale, strict=True))
        }

    def free_state_on(self, scale: Scale) -> str | None:
        """The highest class, where the only measure is known to be a speed."""
        states = self.states_on(scale)
        of_speed = len(self.states) == 1 and (is_speed(self.measures[0]) or states[0] == "congested")
        return states[-1] if of_speed and states[-1] != TRENDS[-1] else None

    @cached_property
    def _name_of(self) -> dict[str, str]:
        return {member: name for name, members in self.names.items() for member in members}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if sum(prod(map(len, scale)) for scale in self.scales) > MAX_COMBINATIONS:
            raise ValueError(f"states: the classes combine into more than {MAX_COMBINATIONS} states; use fewer cuts")
        known = ["/".join(labels) for labels in self.combinations()]
        named = [combination for combinations in self.names.values() for combination in combinations]
        for combination in named:
            if known and combination not in known:
                raise ValueError(f"names: {combination!r} is none of {', '.join(known)}")
            if named.count(combination) > 1:
                raise ValueError(f"names: {combination!r} has two names")
        return self


def finite_number(value: float | str) -> float | None:
    try:
        return number if isfinite(number := float(value)) else None
    except (ValueError, OverflowError):
        return None
