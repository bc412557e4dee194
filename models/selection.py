"""Which of the rules are worth reading."""

from pydantic import Field

from lagrules.models.options import Options


class SelectionOptions(Options):
    targets: tuple[str, ...] = Field((), description="States that a successor may have.")
