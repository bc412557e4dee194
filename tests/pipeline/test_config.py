import pytest

from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from lagrules.models.spans import Span

GROUP = {"sensors": ["a", "b"], "step": "5m"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"min_suport": 0.1}, r"groups.g.min_suport is not a known key \(did you mean min_support\?\)"),
        ({"step": 5}, "groups.g.step: 5 is not a length of time"),
        ({"step": "0s"}, "must be longer than zero"),
        ({"sensors": ["a", "a"]}, "'a' is listed twice"),
        ({"sensors": ["Main St"]}, "Kafka does not accept the name 'sensors.Main St'"),
        ({"sensors": [str(n) for n in range(5001)]}, "at most 5000"),
        ({"topic": {"a": "x"}}, "no topic for sensor 'b'"),
        ({"topic": "lagrules.rules"}, "one of the topics that lagrules writes"),
        ({"window": "3mo"}, "does not fit a step of 5m"),
        ({"timezone": "Mars/Olympus"}, "is not a time zone"),
        ({"states": {"speed": {"cuts": [58, 45]}}}, "cuts must rise"),
        ({"states": {"speed": {"cuts": [45], "labels": ["a"]}}}, "need 2 labels"),
        ({"states": {"speed": {"cuts": [45]}}, "fields": {"sped": "v"}}, "'sped' is not time"),
        ({"states": {"speed": {"cuts": [45], "by_sensor": {"z": [40]}}}}, "by_sensor: 'z' is not one of the sensors"),
    ],
)
def test_a_fault_is_named_by_its_key(change, message):
    with pytest.raises(ConfigError, match=message):
        Config.parse({"groups": {"g": GROUP | change}})


def test_a_name_that_cannot_be_in_a_key_is_refused_in_words():
    with pytest.raises(ConfigError, match="'a/b' is not a short name of letters"):
        Config.parse({"groups": {"a/b": GROUP}})


def test_a_password_is_not_sent_in_the_clear_by_accident():
    with pytest.raises(ConfigError, match="needs tls = true"):
        Config.parse({"kafka": {"sasl_mechanism": "PLAIN", "username": "u"}, "groups": {"g": GROUP}})


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "road.toml"
    path.write_bytes(b'\xef\xbb\xbf[groups.g]\r\nsensors = ["a"]\r\nstep = "1mo"\r\n')
    assert Config.load(path).groups["g"].window == Span(1200, "month")


@pytest.mark.parametrize(
    ("keys", "lengths"),
    [
        ({"step": "30s"}, (30, 10)),
        ({"step": "10s"}, (30, 30)),
        ({"step": "1s"}, (10, 3)),
        ({"step": "5m"}, (10, 3)),
        ({"step": "30s", "max_lag": 10, "settle": 3}, (10, 3)),
        ({"step": "30s", "method": "tlt"}, (10, 10)),
    ],
)
def test_a_detectors_step_gets_lengths_that_suit_queues_in_a_group_and_in_a_network(keys, lengths):
    config = Config.parse(
        {"groups": {"g": {"sensors": ["a"], **keys}}, "networks": {"n": {"groups": {"1": ["b"]}, **keys}}}
    )
    assert [(group.max_lag, group.settle) for group in config.groups.values()] == [lengths, lengths]
