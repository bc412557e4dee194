"""The base of every set of options, and how their faults are worded."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from lagrules.models.errors import ConfigError

Name = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,100}$")]


class Options(BaseModel):
    """Checked, immutable options. A field is a configuration key, a Python keyword and a command-line option."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Check `values`, or raise a `ConfigError` that names `source` and each key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(_describe(fault, cls) for fault in error.errors())
            raise ConfigError(f"{source}: {faults}" if source else faults) from None

    @classmethod
    def given_in(cls, other: "Options") -> dict[str, Any]:
        """The values that `other` was given for fields of this class."""
        return {name: getattr(other, name) for name in cls.model_fields if name in other.model_fields_set}


def _describe(fault: ErrorDetails, model: type[BaseModel]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        close = get_close_matches(str(fault["loc"][-1]), sorted(set(_keys(model))), n=1)
        return f"{key} is not a known key" + (f" (did you mean {close[0]}?)" if close else "")
    if fault["type"] == "missing":
        return f"{key} is required"
    if fault["type"] == "string_pattern_mismatch":
        return (
            f"{key.removesuffix('.[key]')}: {fault['input']!r} is not a short name of letters, digits, '.', '_' and '-'"
        )
    message = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
