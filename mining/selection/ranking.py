"""The order in which people read rules."""

from collections.abc import Sequence

from lagrules.mining.selection.items import DAY, TIME
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import Window

_ORDINARY_WORTH = 0.25
_CLOCK_SCALE = 1000


def scores_of(choices: Sequence[Choice], window: Window) -> dict[Choice, float]:
    """A rule's gain to three digits: 1 or more for a rule between sensors, and below 1 for one of the clock alone."""
    ordinary = _ordinary_states(window)
    scores = {}
    for choice in choices:
        gain = choice.gain * (_ORDINARY_WORTH if choice.successor.state in ordinary else 1)
        if all(item.sensor in (TIME, DAY) for itemset in choice.precursor for item in itemset):
            score = min(gain / _CLOCK_SCALE, 0.999)
        else:
            score = max(gain, 1)
        scores[choice] = float(f"{score:.3g}")
    return scores


def _ordinary_states(window: Window) -> set[str]:
    """Of a measure's classes, people watch the ends, and more so the end that is not the commonest state."""
    settings = window.settings
    if settings.targets or not settings.states:
        return set()
    ends = [(classes.names[0], classes.names[-1]) for classes in settings.states.values()]
    extreme = {
        state
        for labels, state in settings.combinations().items()
        if any(label in pair for label, pair in zip(labels, ends, strict=True))
    }
    return (window.totals.keys() - extreme) | {max(window.totals, key=window.totals.__getitem__)}
