"""The survey of a road in files or frames."""

from dataclasses import replace
from typing import Unpack

from lagrules.api.keywords import MineKeywords
from lagrules.api.rules import mined
from lagrules.api.signatures import with_keywords
from lagrules.files.loading import Data, Loaded, load
from lagrules.mining.survey.findings import survey_of
from lagrules.mining.survey.frames import SurveyFrames, survey_frames
from lagrules.models.layout import FileOptions
from lagrules.models.survey import Survey
from lagrules.notes import log


@with_keywords(FileOptions)
def survey(data: Data, **options: Unpack[MineKeywords]) -> SurveyFrames:
    """The frames `bottlenecks`, `doubtful` and `unexpected`, as `lagrules survey` gives them with these options."""
    loaded = load(data, **options)
    found = surveyed(loaded)
    log(*loaded.notes, *found.notes)
    return survey_frames(found, loaded.settings.grid)


def surveyed(loaded: Loaded) -> Survey:
    """With the arrival rules that are selected by default, whichever rules a configuration asks for."""
    settings = loaded.settings.model_copy(update={"all": False, "kind": "arrivals", "method": "exact", "top": None})
    loaded = replace(loaded, settings=settings, members={})
    return survey_of(loaded.windowed, mined(loaded), settings, loaded.silent).without(loaded.borrowed)
