"""A network's groups as one row of `status`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from lagrules.agents.monitor.health import Health
from lagrules.models.wording import counted, listed

_Score = Mapping[str, Any]
_NAMED = 3


def health_of_all(groups: Sequence[Health]) -> Health:
    """Groups that share a topic count the same offsets, so lag and losses are those of the worst one."""
    owners, times = {each.owner for each in groups if each.owner}, [each.as_of for each in groups if each.as_of]
    return Health(
        owner=counted(len(owners), "worker") if owners else None,
        as_of=min(times, default=None),
        lag=max(each.lag for each in groups),
        lost=max(each.lost for each in groups),
        rules=sum(each.rules for each in groups),
        holding=_some(each.holding for each in groups),
        silent=_some(each.silent for each in groups),
        doubtful=_some(each.doubtful for each in groups),
        rejections=sum((Counter(each.rejections) for each in groups), Counter[str]()),
        score=tuple(_scores(chain.from_iterable(each.score for each in groups))),
    )


def state_of_all(states: Sequence[str]) -> str:
    """
    >>> state_of_all(["ok", "ok"]), state_of_all(["ok", "stale"])
    ('ok', '1 of 2 groups not ok')
    """
    if len(set(states)) == 1:
        return states[0]
    return f"{sum(state != 'ok' for state in states):,} of {len(states):,} groups not ok"


def _some(sensors: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Each once, though several groups may hold it."""
    names = list(dict.fromkeys(chain.from_iterable(sensors)))
    return (listed(names, _NAMED),) if names else ()


def _scores(scores: Iterable[_Score]) -> Iterable[_Score]:
    """The groups' medians do not give the network's, so there is none."""
    by_state = defaultdict(list)
    for score in scores:
        by_state[score["state"]].append(score)
    for _, own in sorted(by_state.items()):
        totals = {name: sum(each[name] for each in own) for name in ("cases", "queues", "warned", "false_alarms")}
        means = {
            name: sum(each["cases"] * (each[name] or 0) for each in own) / totals["cases"] if totals["cases"] else None
            for name in ("brier", "baseline_brier")
        }
        yield {**min(own, key=lambda each: each["since"]), **totals, **means, "median_warning_seconds": None}
