"""What the dashboard keeps of a network, and what it says of the whole."""

from lagrules.agents.monitor.health import Health
from lagrules.dashboard.board import Board, GroupBoard
from lagrules.dashboard.liveness import Link
from lagrules.models.config import Config
from tests.dashboard.stage import STATES, label, ms_at

GROUPS = {str(number): [f"s{number}"] for number in range(20)}
CONFIG = Config.parse({"networks": {"n": {"step": "5m", "states": STATES, "neighbours": 1, "groups": GROUPS}}})
NOW_MS = ms_at("07:05")


def live_board():
    board = Board(CONFIG)
    for member in board.members.values():
        member.take_event({"time": label("07:00"), "states": dict.fromkeys(member.group.sensors, "free")}, NOW_MS)
        member.take_health(Health(owner="w", committed_ms=NOW_MS, heard_ms=NOW_MS))
    board.review(Link(), NOW_MS)
    return board


def test_the_whole_counts_each_sensor_once_and_tells_of_the_group_that_ails():
    board = live_board()
    answer = board.view("", "", None)
    assert (answer["liveness"]["state"], answer["network"]["counts"]) == ("Live", {"free": 20})
    assert "network" not in board.view("n", answer["network"]["version"], None)
    board.members["n-7"].take_health(Health(owner="w", committed_ms=NOW_MS, error="it broke"))
    board.review(Link(), NOW_MS)
    later = board.view("n", answer["network"]["version"], None)
    assert (later["liveness"]["state"], later["liveness"]["level"]) == ("Not mining: 1 of 20 groups", "warn")
    assert [each["name"] for each in later["network"]["groups"] if not each["ok"]] == ["n-7"]


def test_only_the_groups_that_were_viewed_last_keep_their_past():
    board = live_board()
    for name, group in CONFIG.groups.items():
        assert "group" not in board.view(name, "", None)
        board.open(GroupBoard(name, group))
        board.review(Link(), NOW_MS)
        assert board.view(name, "", None)["group"]["sensors"] == group.sensors
    assert list(board.groups) == list(CONFIG.groups)[-16:]
    board.review(Link(), NOW_MS + 3_600_000)
    assert not board.groups
