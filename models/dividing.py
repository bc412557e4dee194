"""Dividing sensors into groups of about equal size that have few neighbours in other groups."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

GROUP_SIZE = 200
"""Each group adds a fixed cost to a tick, and one much wider than this keeps less history for its forecasts."""

_Links = Sequence[Sequence[int]]


def divide(
    sensors: Sequence[str], adjacency: Mapping[str, Sequence[str]], size: int = GROUP_SIZE
) -> dict[str, list[str]]:
    """The `groups` of a network, of at most `size` sensors. Without `adjacency`, the sensors are in road order.

    >>> divide("abcde", {}, 3)
    {'1': ['a', 'b'], '2': ['c', 'd', 'e']}
    >>> divide("abcd", {"a": "c", "b": "d"}, 2)
    {'1': ['a', 'c'], '2': ['b', 'd']}
    """
    count = -(-len(sensors) // size)
    if adjacency:
        links = _links(sensors, adjacency)
        parts = sorted(map(sorted, _halves(_walk(range(len(sensors)), links), count, links)))
    else:
        bounds = (len(sensors) * number // count for number in range(count + 1))
        parts = [list(range(first, end)) for first, end in pairwise(bounds)]
    digits = len(str(count))
    return {f"{number:0{digits}}": [sensors[place] for place in part] for number, part in enumerate(parts, 1)}


def _links(sensors: Sequence[str], adjacency: Mapping[str, Sequence[str]]) -> _Links:
    """By place, and in both directions."""
    places = {sensor: place for place, sensor in enumerate(sensors)}
    links: list[set[int]] = [set() for _ in sensors]
    for sensor, neighbours in adjacency.items():
        for other in neighbours:
            links[places[sensor]].add(places[other])
            links[places[other]].add(places[sensor])
    return list(map(sorted, links))


def _halves(places: list[int], count: int, links: _Links) -> Iterator[list[int]]:
    """`count` parts. A walk that starts where another ended starts at an edge, so its first half hangs together."""
    if count == 1:
        yield places
        return
    order = _walk(places[::-1], links)
    half = len(order) * (count // 2) // count
    yield from _halves(order[:half], count // 2, links)
    yield from _halves(order[half:], count - count // 2, links)


def _walk(places: Sequence[int], links: _Links) -> list[int]:
    """`places` breadth first, one connected piece after another."""
    unseen, order = set(places), []
    for start in places:
        if start in unseen:
            unseen.remove(start)
            piece = [start]
            for place in piece:
                for other in links[place]:
                    if other in unseen:
                        unseen.remove(other)
                        piece.append(other)
            order += piece
    return order
