"""Command-line options made from the fields of option models, so that each option is written once."""

import csv
import inspect
from collections.abc import Callable, Collection, Iterator
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from lagrules.models.errors import ConfigError
from lagrules.models.options import Options
from lagrules.models.spans import Span

Format = Literal["table", "csv", "jsonl"]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the results.")]
RuleFormatOption = Annotated[
    Literal["table", "csv", "jsonl", "text"],
    typer.Option("--format", help="How to print the results; text is the form that `count --rule` reads."),
]
Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines, Parquet or xlsx, also gzipped; - is standard input."),
]
ConfigOption = Annotated[Path | None, typer.Option("--config", help="Take the settings of a group from this file.")]
ByIntervalOption = Annotated[
    bool, typer.Option("--by-interval", help="For flows, list each interval's rules in the table, not the findings.")
]
GroupOption = Annotated[
    str | None, typer.Option("--group", help="The group or network, where the configuration has several.")
]

Command = Callable[..., None]
_METAVARS = {int: "N", float: "X", Span: "SPAN", Path: "FILE", tuple: "A,B", dict: "NAME=A,B"}
_NAMED_METAVARS = {
    "from_": "TIME",
    "to": "TIME",
    "adjacency": "FILE",
    "positions": "FILE",
    "cuts": "[NAME=]X,Y",
    "labels": "[NAME=]A,B",
}


def with_options(*models: type[Options], skip: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command that ends in `**options` an option for each field of `models`.

    It receives only the options that were given, with lists and tables split, and leaves checking them to the models.
    `states` is never an option: `ClassOptions` stands for it.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        taken = {"states", *skip, *signature.parameters}
        fields = {name: field for model in models for name, field in model.model_fields.items() if name not in taken}

        @wraps(command)
        def run(**values: Any) -> None:
            given = {name: _value(fields[name], value) for name in fields if (value := values.pop(name)) is not None}
            command(**values, **given)

        parameters = [*own, *(_parameter(name, field) for name, field in fields.items())]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def check_output(option: str, path: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, to write over an input or into a folder that is not there."""
    if path and not path.parent.is_dir():
        raise ConfigError(f"{option} {path}: there is no folder {path.parent}")
    if path and path.exists() and any(name and Path(name).exists() and path.samefile(name) for name in inputs):
        raise ConfigError(f"{option} {path} would overwrite an input; choose another file")


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for argument in get_args(annotation):
            yield from _alternatives(argument)
    elif annotation is not NoneType:
        yield annotation


def _kind(field: FieldInfo) -> Any:
    first = next(_alternatives(field.annotation))
    return get_origin(first) or first


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind, flag = _kind(field), name.rstrip("_").replace("_", "-")
    text = field.description or ""
    if (
        not field.is_required()
        and kind is not bool
        and field.default_factory is None
        and field.default not in (None, ())
    ):
        text += f" [default: {field.default}]"
    if kind is bool:
        annotation: Any = Annotated[bool | None, typer.Option(f"--{flag}/--no-{flag}", help=text, show_default=False)]
    else:
        choices = get_args(next(_alternatives(field.annotation))) if kind is Literal else ()
        metavar = "|".join(map(str, choices)) or _NAMED_METAVARS.get(name) or _METAVARS.get(kind, "TEXT")
        option = typer.Option(f"--{flag}", help=text, metavar=metavar, show_default=False)
        annotation = Annotated[list[str] | None, option] if kind in (tuple, dict) else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(field: FieldInfo, given: Any) -> Any:
    if _kind(field) is tuple:
        return [part for text in given for part in _split(text)]
    if _kind(field) is dict:
        table: dict[str, list[str]] = {}
        for text in given:
            name, _, parts = text.partition("=") if "=" in text.partition(",")[0].lstrip("<>=") else ("", "", text)
            table.setdefault(name.strip(), []).extend(_split(parts))
        return table
    return given


def _split(text: str) -> list[str]:
    """The parts of a list. One that holds a comma goes in double quotes."""
    return [part.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for part in row]
