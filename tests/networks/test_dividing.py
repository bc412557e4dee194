"""A network's configuration, what `init` writes of one, and its rules against those of one undivided group."""

import random
import tomllib

import polars as pl
import pytest

import lagrules
from lagrules.files.adjacency import read_adjacency
from lagrules.models.config import Config
from lagrules.models.dividing import divide
from lagrules.models.errors import ConfigError, InputError
from tests.commands import printed_by

GROUPS = {"1": ["a", "b", "c"], "2": ["d", "e", "f"], "3": ["g", "h", "i"]}


def configured(**keys):
    return Config.parse({"networks": {"n": {"step": "5m", "groups": GROUPS, "neighbours": 1} | keys}})


def drafted(*arguments):
    return Config.parse(tomllib.loads(printed_by("init", *arguments, "--group", "n")))


@pytest.mark.parametrize("seed", range(5))
def test_each_sensor_is_the_successor_in_one_group_that_holds_all_its_neighbours(seed):
    chance, sensors = random.Random(seed), [f"s{number}" for number in range(90)]
    adjacency = {sensor: chance.sample(sensors, chance.randrange(3)) for sensor in sensors}
    groups = configured(groups=divide(sensors, adjacency, 20), adjacency=adjacency, neighbours=2).groups.values()
    assert sorted(sensor for group in groups for sensor in group.successor_sensors) == sorted(sensors)
    for group in groups:
        next_door = {near for sensor in group.own for near in adjacency[sensor]}
        further = {near for sensor in next_door for near in adjacency[sensor]}
        assert len(group.own) == 18
        assert set(group.sensors) == {*group.own, *next_door, *further}


def test_a_shuffled_road_is_cut_in_few_places():
    road = [f"s{number}" for number in range(1000)]
    adjacency = {sensor: road[max(place - 1, 0) : place + 2] for place, sensor in enumerate(road)}
    groups = configured(groups=divide(random.Random(0).sample(road, 1000), adjacency, 100), adjacency=adjacency).groups
    assert sum(len(group.borrowed) for group in groups.values()) == 2 * 9


def test_a_new_sensor_changes_only_the_groups_that_see_it():
    before, after = configured().groups, configured(groups=GROUPS | {"1": ["a", "b", "c", "new"]}).groups
    assert after["n-2"].sensors == ("new", "d", "e", "f", "g")
    assert after["n-2"].own == before["n-2"].own
    assert after["n-3"] == before["n-3"]


def test_a_sensor_whose_group_does_not_run_belongs_to_one_that_sees_it():
    groups = configured(neighbours=2, successor_sensors=["a", "i"]).groups
    assert {name: set(group.sensors) - group.borrowed for name, group in groups.items()} == {
        "n-1": set("abcde"),
        "n-3": set("fghi"),
    }


def test_its_groups_have_the_defaults_of_its_step():
    config = configured(step="30s")
    assert config.groups["n-2"].max_lag == config.networks["n"].max_lag == 30


def test_a_topic_stays_shared_in_a_group_that_has_one_of_its_sensors():
    topics = {sensor: "west" if sensor in "abc" else "east" for sensor in "abcdefghi"}
    assert configured(topic=topics).groups["n-2"].shares_topic("c")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"groups": {"1": ["a"], "2": ["a"]}}, "'a' is listed twice"),
        ({"groups": {"1": []}}, "none empty"),
        ({"sensors": ["a"]}, "under groups"),
        ({"adjacency": {"a": ["z"]}}, "adjacency: 'z' is in none of the groups"),
        ({"precursor_sensors": ["a"]}, "none is within reach of group 2"),
        ({"all": True}, "max_successor_items = 1"),
        ({"groups": {"1": list(map(str, range(5000))), "2": ["a"]}}, "groups.1: with their neighbours these are 5,001"),
    ],
)
def test_faults_are_named(keys, words):
    with pytest.raises(ConfigError, match=words):
        configured(**keys)


def test_init_divides_more_sensors_than_a_group_holds(tmp_path):
    rows = pl.DataFrame({"sensor": [f"s{number}" for number in range(20_100)]}).join(
        pl.DataFrame({"time": ["2024-03-04T08:00Z", "2024-03-04T08:05Z"], "speed": [30, 60]}), how="cross"
    )
    rows.write_csv(path := tmp_path / "state.csv")
    config = drafted(path, "--cuts", "45")
    assert (len(config.groups), config.kafka.partitions, config.source_topics) == (101, 16, {"sensors"})
    with pytest.raises(InputError, match="choose one of the network's with --group"):
        lagrules.survey(path, config=config)


@pytest.mark.parametrize(
    ("file", "options", "size"),
    [
        ("pems_i405/speed.csv", ["--neighbours", "5"], 10),
        ("metr_la/los_speed.csv", ["--adjacency", "{data}/metr_la/los_adj.csv", "--step", "5m"], 50),
    ],
)
def test_the_groups_give_the_rules_of_one_undivided_group(data, file, options, size):
    layout = {"first_time": "2012-03-01"} if "--step" in options else {}
    arguments = [data / file, *(word.format(data=data) for word in options), *["--first-time=2012-03-01"] * len(layout)]
    whole, divided = drafted(*arguments), drafted(*arguments, "--group-size", size)
    assert len(whole.groups) == 1 < len(divided.groups)
    expected, found = (lagrules.mine(data / file, config=config, **layout) for config in (whole, divided))
    assert len(expected) > 10
    assert found.sort("id").equals(expected.sort("id"))
    assert found["score"].is_sorted(descending=True)


@pytest.mark.parametrize(
    "text",
    [
        "weight,to,from\n0.5,b,a\n1,c,b\n0,c,a\n",
        ",from,to,note,\n0,a,b,checked,\n1,b,c,,\n2,c,z,,\n",
        "a;b;0,5\nb;c;2\na;c;0\n",
        ",a,b,c,\na,1,1,0,\nb,1,1,1,\nc,0,1,1,\n",
        "c,a,,b,note\n1,0,c,1,x\n0,1,a,1,x\n1,1,b,1,x\n2,2,Total,3,\n",
        "a,b,c\n1,1,\n1,1,1\nNA,1,1\n",
        "1,1,0\n1,1,1\n0,1,1\n",
    ],
)
def test_adjacency_as_people_save_it(text, tmp_path):
    (path := tmp_path / "links.csv").write_text(text)
    found = read_adjacency(path, ["a", "b", "c"])
    assert {sensor: sorted(near) for sensor, near in found.items()} == {"a": ["b"], "b": ["a", "c"], "c": ["b"]}
