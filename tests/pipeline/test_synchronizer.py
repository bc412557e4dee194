import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrules.agents.state.formats import FORMAT
from lagrules.mining.align.alignment import align
from lagrules.mining.align.synchronizer import Synchronizer
from lagrules.models.groups import Group
from lagrules.models.readings import Readings

MINUTE = 60_000
DAY = 1440
NOW = 1_000_000 * MINUTE
SPEED = {"speed": {"cuts": [45], "labels": ["slow", "free"]}}


def group(**keys):
    return Group.parse({"sensors": ["a", "b"], "step": "5m", "grace": "10m", "states": SPEED} | keys)


def readings(settings, rows):
    """Rows are (sensor, minute, value)."""
    states = () if settings.measures else tuple(sorted({value for _, _, value in rows if value}))
    values = [value if settings.measures or not value else states.index(value) for _, _, value in rows]
    return Readings(
        settings.sensors,
        settings.measures,
        states,
        np.array([settings.sensors.index(sensor) for sensor, _, _ in rows], np.int32),
        np.array([round(minute * MINUTE) for _, minute, _ in rows], np.int64),
        np.array(values, np.float64).reshape(len(rows), max(len(settings.measures), 1)),
    )


class Timeline:
    def __init__(self, max_open=1000, **keys):
        self.group, self.max_open = group(**keys), max_open
        self.synchronizer = Synchronizer(self.group, max_open)
        self.events, self.revisions, self.reasons = {}, {}, []

    def send(self, *rows, wall=0, drained="", **closing):
        """`wall` is in minutes, and `drained` names the sensors whose topics are read to their ends."""
        now = NOW + wall * MINUTE
        drained_ms = {f"sensors.{sensor}": now for sensor in drained}
        rejections = self.synchronizer.accept(readings(self.group, rows), now, drained_ms)
        self.reasons += [rejection.reason.value for rejection in rejections]
        closed = self.synchronizer.close(**closing)
        for events in closed.corrected, closed.events:
            self.events |= dict(zip((events.ticks * 5).tolist(), events.rows(), strict=True))
        self.revisions |= dict(zip((closed.corrected.ticks * 5).tolist(), closed.revisions.tolist(), strict=True))
        return rejections

    def warm_up(self):
        self.send(*[(sensor, minute, 60) for minute in (0, 5, 10) for sensor in self.group.sensors])
        assert list(self.events) == [0, 5, 10]
        self.events.clear()
        return self

    def restart(self, **keys):
        parts, self.group = self.synchronizer.dump(), Group.parse(self.group.model_dump(exclude_unset=True) | keys)
        self.synchronizer = Synchronizer(self.group, self.max_open)
        self.synchronizer.load(parts, FORMAT)


def test_a_full_tick_closes_without_waiting_for_the_next():
    line = Timeline().warm_up()
    line.send(("a", 15, 30))
    assert (line.events, line.synchronizer.holding) == ({}, ["b"])
    line.send(("b", 15, 45))
    assert line.events == {15: {"a": "slow", "b": "free"}}


def test_a_missing_reading_holds_its_tick_for_grace_after_its_end():
    line = Timeline().warm_up()
    line.send(("a", 15, 30), *[(sensor, minute, 60) for minute in (20, 25) for sensor in "ab"])
    assert line.events == {}
    assert line.synchronizer.preview() == (5, True)
    line.send(("b", 30, 60))
    assert list(line.events) == [15, 20, 25]
    assert line.events[15] == {"a": "slow"}


@pytest.mark.parametrize(("keys", "closed"), [({"period": "5m"}, [[0], [0, 5]]), ({}, [[], [0, 5]])])
def test_the_first_tick_closes_once_it_is_known_to_be_full(keys, closed):
    line = Timeline(grace="1h", **keys)
    for minute, wanted in zip((0, 5), closed, strict=True):
        line.send(("a", minute, 60), ("b", minute, 60))
        assert list(line.events) == wanted
        line.restart()


def test_the_very_first_readings_may_come_out_of_order():
    line = Timeline()
    line.send(("a", 5, 60), ("b", 5, 60))
    line.send(("a", 0, 30), ("b", 0, 30), everything=True)
    assert (list(line.events), line.reasons) == ([0, 5], [])


@given(st.data())
def test_histories_that_begin_days_apart_count_whichever_topic_is_read_first(data):
    line = Timeline(sensors=["a", "b", "c"])
    starts = {sensor: DAY * data.draw(st.integers(0, 6)) for sensor in "abc"}
    unsent = {sensor: list(range(start, 7 * DAY, 360)) for sensor, start in starts.items()}
    while waiting := [sensor for sensor, minutes in unsent.items() if minutes]:
        sensor, count = data.draw(st.sampled_from(waiting)), data.draw(st.integers(1, 12))
        line.send(*[(sensor, minute, 60) for minute in unsent[sensor][:count]])
        del unsent[sensor][:count]
    line.send(everything=True)
    assert line.reasons == []
    assert list(line.events) == list(range(min(starts.values()), 7 * DAY, 360))


def test_several_readings_to_a_tick_are_averaged():
    line = Timeline(period="150s", sensors=["a"], grace="0s")
    line.send(("a", 1, 30))
    line.send(("a", 3, 62))
    assert line.events == {0: {"a": "free"}}


def test_the_period_is_learned_and_one_reading_more_or_less_does_not_change_it():
    line = Timeline(sensors=["a"])
    minutes = sorted([*(half / 2 for half in range(100) if half != 52), 36.1])
    closed_by = {}
    for minute in minutes:
        line.send(("a", minute, 60))
        closed_by |= {tick: minute for tick in line.events if tick not in closed_by}
    assert [closed_by[tick] for tick in (15, 20, 40, 45)] == [19.5, 24.5, 44.5, 49.5]
    assert (line.revisions, line.reasons) == ({}, [])


@pytest.mark.parametrize(
    ("row", "reasons", "corrected"),
    [
        (("a", 10, 60), [], {}),
        (("a", 10, 61), ["conflict"], {}),
        (("a", 11, None), [], {}),
        (("a", 11, 20), [], {10: {"a": "slow", "b": "free"}}),
        (("a", 10 - DAY, 60), [], {10 - DAY: {"a": "free"}}),
        (("a", 9 - DAY, 60), ["late"], {}),
    ],
)
def test_verdicts_on_a_closed_tick(row, reasons, corrected):
    line = Timeline().warm_up()
    line.send(row)
    assert (line.reasons, line.events, line.revisions) == (reasons, corrected, dict.fromkeys(corrected, 1))


def test_revisions_are_counted_through_a_restart():
    line = Timeline().warm_up()
    line.send(("a", 6, 20))
    line.restart()
    line.send(("b", 6, 20), ("b", 1, 20))
    assert line.revisions == {0: 1, 5: 2}


def test_a_gateway_that_was_away_is_waited_for_again():
    line = Timeline().warm_up()
    for minute in range(15, 60, 5):
        line.send(("a", minute, 60), wall=minute - 10, drained="ab")
        if not 20 <= minute <= 30:
            line.send(("b", minute, 60), wall=minute - 9.95, drained="ab")
    assert (line.reasons, line.revisions, line.synchronizer.silent) == ([], {35: 1}, [])
    assert line.events[55] == {"a": "free", "b": "free"}


def test_a_gateway_that_runs_hours_behind_corrects_ticks_and_holds_none():
    line = Timeline(sensors=list("abc"))
    for minute in range(0, 300, 5):
        line.send(("a", minute, 60), ("b", minute, 60), ("c", minute - 120, 30), wall=minute, drained="abc")
    assert (max(line.events), line.reasons) == (295, [])
    assert line.events[175] == {"a": "free", "b": "free", "c": "slow"}


@pytest.mark.parametrize("sensors", ["a", "ab", "abc"])
@pytest.mark.parametrize("strays_last", [False, True])
def test_a_date_far_ahead_moves_nothing_even_when_all_fall_silent(sensors, strays_last):
    line, stray = Timeline(sensors=list(sensors)).warm_up(), [("a", 300 * DAY, 30)]
    rows = [(sensor, 15, 60) for sensor in sensors]
    line.send(*(rows + stray if strays_last else stray + rows), drained=sensors)
    for wall in range(5, 30, 5):
        line.send(wall=wall, drained=sensors)
    assert line.synchronizer.preview() is None
    line.send(*[(sensor, 20, 60) for sensor in sensors], wall=30, drained=sensors)
    assert (list(line.events), line.revisions, line.reasons) == ([15, 20], {}, [])


def test_a_date_ahead_in_a_topic_that_lags_does_not_stop_ticks_waiting_for_it():
    line = Timeline(max_open=10**6, sensors=list("abc")).warm_up()
    minutes = range(15, 5 * DAY, 5)
    line.send(*[(sensor, minute, 60) for minute in minutes for sensor in "ab"], drained="ab")
    line.send(("c", 4 * DAY + 1, 60))
    line.send(*[("c", minute, 60) for minute in minutes], drained="abc")
    assert (line.reasons, line.revisions, len(line.events)) == ([], {}, len(minutes))


def test_a_real_gap_is_crossed_once_most_sensors_bear_it_out():
    line = Timeline(sensors=list("abc")).warm_up()
    line.send(("a", 9 * DAY, 60), drained="abc", everything=True)
    assert line.events == {}
    line.send(("b", 9 * DAY, 60), ("c", 9 * DAY, 60), drained="abc")
    line.send(everything=True)
    assert list(line.events) == [9 * DAY]


def test_a_real_gap_is_crossed_by_one_sensor_once_that_much_time_has_passed():
    line = Timeline(sensors=list("abc")).warm_up()
    line.send(("a", 9 * DAY, 60), wall=9 * DAY, drained="abc", everything=True)
    assert list(line.events) == [9 * DAY]


def test_the_few_sensors_that_outlive_a_seed_move_the_clock():
    line = Timeline(sensors=list("abcde")).warm_up()
    for wall in range(0, 30, 5):
        line.send(("a", 300 * DAY + wall, 60), wall=wall, drained="abcde")
    assert list(line.events) == [300 * DAY + wall for wall in range(0, 30, 5)]


def test_a_silent_sensor_holds_nothing_up_until_it_returns():
    line = Timeline().warm_up()
    line.send(("a", 15, 60), wall=9, drained="ab")
    assert line.events == {}
    line.send(wall=10, drained="ab")
    assert (list(line.events), line.synchronizer.silent) == ([15], ["b"])
    line.send(("b", 20, 60), wall=11, drained="ab")
    line.send(("a", 20, 60), ("a", 25, 60), wall=12, drained="ab")
    assert list(line.events) == [15, 20]


@pytest.mark.parametrize("fault", ["reset to 1970", "stuck", "at 1970 from the start"])
def test_a_bad_clock_holds_ticks_no_longer_than_silence_does(fault):
    line, start = Timeline(), 20_000_000
    for step in range(12):
        now = start + 5 * step
        wrong = {"reset to 1970": 5 * step, "stuck": start + 15}.get(fault, 5 * step)
        sound = step < 4 and fault != "at 1970 from the start"
        line.send(("a", now, 60), ("b", now if sound else wrong, 60), wall=5 * step, drained="ab")
    assert (max(line.events), line.synchronizer.silent) == (now, ["b"])


def test_an_unread_backlog_is_not_silence():
    line = Timeline().warm_up()
    for wall in range(0, 60, 5):
        line.send(("a", 15 + wall, 60), wall=wall, drained="a")
    assert line.events == {}


@pytest.mark.parametrize("attended", [True, False])
def test_timers_start_afresh_after_all_were_silent_or_nobody_listened(attended):
    line = Timeline().warm_up()
    for wall in range(5, 60, 5) if attended else ():
        line.send(wall=wall, drained="ab")
    line.send(*[("a", minute, 60) for minute in range(15, 100, 5)], wall=60, drained="ab")
    line.send(wall=61, drained="ab")
    line.send(*[("b", minute, 60) for minute in range(15, 100, 5)], wall=62, drained="ab")
    assert line.reasons == []
    assert [len(event) for event in line.events.values()] == [2] * 17


def test_a_full_buffer_gives_up_its_older_half_and_says_so():
    line = Timeline(max_open=20).warm_up()
    line.send(*[("a", minute, 60) for minute in range(15, 165, 5)])
    assert len(line.events) == 15
    (rejection,) = line.send(("b", 15, 60))
    assert "held too many" in rejection.detail


def test_closed_ticks_may_hold_ten_times_as_many_readings_as_open_ones():
    line = Timeline(max_open=20).warm_up()
    for minute in range(15, 500, 5):
        line.send(("a", minute, 60), ("b", minute, 60))
    assert line.send(("a", 1, 60)) == []
    assert ["held too many" in each.detail for each in line.send(("a", 2, 60), ("a", 260, 60))] == [True]


def test_what_is_stored_stays_bounded_and_a_new_reading_changes_little_of_it():
    sensors = [f"s{number}" for number in range(200)]
    line, sizes = Timeline(max_open=10**6, sensors=sensors, lateness="2h"), []
    for minute in range(0, 2000, 5):
        line.send(*[(sensor, minute, 60) for sensor in sensors])
        sizes.append(sum(map(len, line.synchronizer.dump().values())))
    assert max(sizes[300:]) < 1.2 * max(sizes[:200]) < 500_000
    before = line.synchronizer.dump()
    line.send(("s0", 2000, 60))
    after = line.synchronizer.dump()
    assert len(after) < 40
    assert sum(len(part) for name, part in after.items() if part != before.get(name)) < 12_000


def test_sensors_may_come_and_go_across_a_restart():
    line = Timeline().warm_up()
    line.send(("a", 15, 30), ("b", 20, 30))
    line.restart(sensors=["c", "a"])
    line.send(("c", 15, 60))
    assert line.events == {15: {"c": "free", "a": "slow"}}


def test_a_mean_that_is_on_a_cut_goes_above_it():
    settings = group(states={"occupancy": {"cuts": [0.4]}})
    assert (0.1 + 0.7) / 2 < 0.4
    assert align(readings(settings, [("a", 0, 0.1), ("a", 1, 0.7)]), settings).rows() == [{"a": "high"}]


def test_measures_combine_and_take_their_names():
    settings = group(states={"flow": {"cuts": [100]}, "occupancy": {"cuts": [0.2]}}, names={"jammed": ["low/high"]})
    rows = [("a", 0, (50, 0.3)), ("b", 0, (150, 0.3)), ("a", 5, (50, None)), ("b", 5, (50, 0.1))]
    assert align(readings(settings, rows), settings).rows() == [{"a": "jammed", "b": "high/high"}, {"b": "low/low"}]


@given(st.lists(st.tuples(st.integers(0, 14), st.sampled_from("ab")), unique=True), st.booleans(), st.randoms())
def test_events_are_the_same_in_any_order_of_readings(cells, of_states, random):
    settings = group(states={}) if of_states else group()
    choices = ["x", "y", None] if of_states else [30, 50, 70, None]
    rows = [(sensor, minute, random.choice(choices)) for minute, sensor in sorted(cells)]
    orders = rows, sorted(rows, key=lambda row: (row[1] // 5, row[0])), rows[::-1]
    found = [align(readings(settings, order), settings) for order in orders]
    assert len({(str(events.rows()), *events.ticks) for events in found}) == 1
