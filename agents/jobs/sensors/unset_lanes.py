"""Records of lanes, where `fields.lane` is not set. Lanes that agree, or report in turn, show no conflict."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.sensors.routes import Routes
from lagrules.models.readings import LANE_NAME

_DEPTH = 3


class UnsetLanes:
    """Looks for a field that is named like a lane, and that differs between the records of one sensor."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._first_seen: dict[tuple[str, int], str] = {}
        self.troubles: dict[str, str] = {}
        """By group."""

    def look(self, documents: Documents, routes: NDArray[np.intp]) -> None:
        for path in _lane_paths(documents.documents[-1]):
            lanes = zip(routes.tolist(), map(str, documents.column(path, required=False)), strict=True)
            mixed = [
                route
                for route, lane in set(lanes)
                if lane not in ("", "None") and self._first_seen.setdefault((path, route), lane) != lane
            ]
            for group, _, _ in self._routes.deal(np.array(mixed, np.intp)):
                self.troubles[group] = f'its records are of lanes; set fields.lane = "{path}"'


def _lane_paths(document: Mapping[Any, Any], parents: tuple[str, ...] = ()) -> Iterator[str]:
    """
    >>> list(_lane_paths({"laneNo": 1, "lanes": 4, "site": {"id": 7, "lane": {"id": 2}}}))
    ['laneNo', 'site.lane.id']
    """
    for key, value in document.items():
        keys = *parents, str(key)
        if isinstance(value, dict) and len(keys) <= _DEPTH:
            yield from _lane_paths(value, keys)
        elif not isinstance(value, dict | list | bytes) and (_names_lane(keys[-1]) or _names_lane("".join(keys[-2:]))):
            yield ".".join(keys)


@lru_cache(maxsize=1024)
def _names_lane(name: str) -> bool:
    return bool(LANE_NAME.fullmatch(re.sub(r"[\W_]", "", name.casefold())))
