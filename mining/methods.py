"""The summary that each `method` names."""

from lagrules.mining.exact import Exact
from lagrules.mining.lossy.summary import Lossy
from lagrules.mining.summary import Summary
from lagrules.models.settings import Settings


def summary_for(settings: Settings) -> Summary:
    """An empty summary."""
    return Exact(settings) if settings.method == "exact" else Lossy(settings)
