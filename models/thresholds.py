"""What counts as a rule, and which method counts it."""

from fractions import Fraction
from math import ceil
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lagrules.models.invalidation import Invalidates, Stored
from lagrules.models.options import Options


def as_written(share: float) -> Fraction:
    """A threshold as the decimal that the user wrote, so that 4 of 5 meets 0.8 and 7 of 100 meets 0.07."""
    return Fraction(str(share))


def least_count(share: float, total: int) -> int:
    """The smallest count, and at least 1, that is `share` of `total` or more.

    >>> least_count(0.07, 100), least_count(0.2, 19)
    (7, 4)
    """
    return max(1, ceil(as_written(share) * total))


def _longest_episode(options: "Thresholds") -> dict[str, object]:
    return {"the larger of max_precursor_items and max_successor_items": options.lossy_max_items}


_ItemCap = Annotated[int | None, Invalidates(Stored.LOSSY_SUMMARY, _longest_episode)]


class Thresholds(Options):
    method: Annotated[Literal["exact", "lossydl", "tlt"], Invalidates(Stored.HISTORY)] = Field(
        "exact", description="How the stream is summarised."
    )
    all: bool = Field(False, description="Give every rule of the definition, with no selection.")
    min_support: float = Field(0.01, gt=0, le=1, description="The least share of ticks at which a state rule holds.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="The least confidence: 0.8 with all, and 0 for a selection."
    )
    time_bound: Annotated[int, Invalidates(Stored.LOSSY_SUMMARY)] = Field(
        3, ge=1, le=32, description="The most that an episode may span: ticks, or like 15m."
    )
    max_lag: Annotated[int, Invalidates(Stored.LOSSY_SUMMARY)] = Field(
        10, ge=1, le=1000, description="The longest lag: ticks, or like 50m. A short step gets up to 15m."
    )
    max_precursor_items: _ItemCap = Field(None, ge=1, description="The most items in a precursor.")
    max_successor_items: _ItemCap = Field(None, ge=1, description="The most items in a successor.")
    epsilon: float | None = Field(
        None, gt=0, lt=1, description="The error of lossydl and tlt; a tenth of min_support unless given."
    )

    @property
    def confidence_floor(self) -> float:
        """`min_confidence`, or its default."""
        if self.min_confidence is None:
            return 0.8 if self.all else 0.0
        return self.min_confidence

    @property
    def lossy_caps(self) -> tuple[int | None, int | None]:
        """The most items on each side. A selection's rules are short, and TLT can vouch for one precursor item only."""
        if self.all:
            return self.max_precursor_items, self.max_successor_items
        return self.max_precursor_items or (2 if self.method == "lossydl" else 1), self.max_successor_items or 1

    @property
    def lossy_max_items(self) -> int | None:
        precursor, successor = self.lossy_caps
        return max(precursor, successor) if precursor and successor else None

    @property
    def error_rate(self) -> Fraction:
        """`epsilon`, or its default."""
        return as_written(self.epsilon) if self.epsilon else as_written(self.min_support) / 10

    @model_validator(mode="after")
    def _check_epsilon(self) -> Self:
        if self.method != "exact" and self.epsilon and self.epsilon >= self.min_support:
            raise ValueError(f"epsilon must be below min_support ({self.min_support}), or true rules could be missed")
        return self
