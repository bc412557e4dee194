"""What counts as a rule, and which method counts it."""

from typing import Literal

from pydantic import Field

from lagrules.models.options import Options


class Thresholds(Options):
    method: Literal["exact", "lossydl", "tlt"] = Field("exact", description="How the stream is summarised.")
    all: bool = Field(False, description="Give every rule of the definition, with no selection.")
    min_support: float = Field(0.01, gt=0, le=1, description="The least share of ticks at which a rule holds.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="The least confidence: 0.8 with all, and 0 for a selection."
    )
    time_bound: int = Field(3, ge=1, le=32, description="The most ticks that an episode may span.")
    max_lag: int = Field(10, ge=1, le=1000, description="The longest lag, in ticks.")
    max_precursor_items: int | None = Field(None, ge=1, description="The most items in a precursor.")
    max_successor_items: int | None = Field(None, ge=1, description="The most items in a successor.")
    epsilon: float | None = Field(
        None, gt=0, lt=1, description="The error of lossydl and tlt; a tenth of min_support unless given."
    )
