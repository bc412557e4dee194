"""A whole network live on two workers and a local broker: each tick's delay, a takeover, and the cost of a sensor.

`init` divides the simulated sensors into groups, with default settings, and `seed` gives them their history, as one
reading a step. Then every sensor reports each 30 seconds, in real time. Halfway, just as a tick has been sent, one
worker gets `kill -9`. At the end, every live event is compared with what was sent, and some groups' rules with `mine`.
"""

import json
import re
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
import psutil
from confluent_kafka import TopicPartition

from benchmarks.draining import sites
from benchmarks.highways import PERIOD_SECONDS, speeds
from benchmarks.timing import peak_mb, print_table
from lagrules.admin.rebuilding import seed
from lagrules.agents.kafka.clients import Sender, marks_end, new_consumer
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.monitor.health import read_health
from lagrules.files.pieces import Pieces
from lagrules.models.config import Config
from lagrules.models.dividing import GROUP_SIZE
from lagrules.models.readings import Readings
from lagrules.models.spans import Span
from tests.kafka.harness import by_id

CUTS, LABELS = [45, 58], ["congested", "slow", "free"]
PATIENCE_SECONDS = 1800
_SEEDERS = 4
_AS_OF = re.compile(rb'"as_of":"([^"]+)"')


def names_of(numbers):
    return tuple(f"S{number:06}" for number in numbers)


def numbers_of(names):
    return [int(name[1:]) for name in names]


def lagrules(*arguments):
    done = subprocess.run([sys.executable, "-m", "lagrules", *map(str, arguments)], capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else sys.exit(done.stderr)


def write_file(path, sensors, seconds, values):
    times = pl.Series("time", 1000 * np.asarray(seconds)).cast(pl.Datetime("ms", "UTC"))
    pl.DataFrame(values, list(sensors), orient="row").insert_column(0, times).write_parquet(path, compression="lz4")


def configure(site, sensors, step, days, group_size):
    """The configuration that `init` writes for a sample of the readings."""
    sample, seconds = site.directory / "speed.parquet", 1_700_000_400 + step * np.arange(6)
    write_file(sample, names_of(range(sensors)), seconds, speeds(range(sensors), seconds))
    states = "--cuts", ",".join(map(str, CUTS)), "--labels", ",".join(LABELS)
    place = "--brokers", site.brokers, "--prefix", site.prefix, "--group", "roads", "--group-size", group_size
    text = lagrules("init", sample, *states, *place, "--neighbours", 10, "--window", f"{max(days, 28):.0f}d")
    period = f'period = "{PERIOD_SECONDS}s"\n' if step != PERIOD_SECONDS else ""
    site.config.write_text(text.replace("\nstep = ", f"\n{period}step = ", 1))
    return Config.load(site.config)


def seed_groups(path, seconds, names):
    config = Config.load(path)
    for name in names:
        seed(config, {name: history_of(config.groups[name], seconds)})


def history_of(group, seconds):
    columns = dict(zip(group.sensors, speeds(numbers_of(group.sensors), seconds, seconds.step).T.copy(), strict=True))
    time_ms = 1000 * np.arange(seconds.start, seconds.stop, seconds.step)

    def make(sensors):
        sensor = np.arange(len(sensors), dtype=np.int32).repeat(len(seconds))
        values = np.concatenate([columns[name] for name in sensors])[:, None]
        return Readings(sensors, group.measures, (), sensor, np.tile(time_ms, len(sensors)), values)

    return Pieces(dict.fromkeys(group.sensors, len(seconds)), group.measures, (), make)


class Topic:
    """The committed records that come to one of our topics from now on."""

    def __init__(self, config, name):
        ends = Cluster(config.kafka).ends([(config.kafka.topic(name), n) for n in range(config.kafka.partitions)])
        self.consumer, self._partitions = new_consumer(config.kafka), len(ends)
        self._starts = [TopicPartition(*where, end) for where, end in ends.items()]

    def follow(self):
        self.consumer.assign(self._starts)

    def poll(self, seconds):
        return [message for message in self.consumer.consume(5000, seconds) if not marks_end(message)]

    def so_far(self):
        self.follow()
        ended = set()
        with closing(self.consumer):
            while len(ended) < self._partitions:
                for message in self.consumer.consume(5000, 0.05):
                    if marks_end(message):
                        ended.add(message.partition())
                    else:
                        yield message


class Forecasts:
    """For each tick, the sensors whose forecasts have come, and when the last one did."""

    def __init__(self, config, sensors):
        self._topic, self._sensors, self.keys, self.last_at = Topic(config, "forecasts"), sensors, {}, {}
        self._topic.follow()

    def listen(self, until, awaited=None):
        while (left := until - time.time()) > 0 and not self.is_whole(awaited):
            for message in self._topic.poll(min(left, 0.05)):
                as_of = _AS_OF.search(message.value())[1].decode()
                self.keys.setdefault(as_of, Counter())[message.key()] += 1
                self.last_at[as_of] = time.time()

    def is_whole(self, as_of):
        return len(self.keys.get(as_of, ())) == self._sensors


class Run:
    def __init__(self, site, sensors, step, days, group_size):
        self.site, self.sensors, self.step = site, sensors, step
        self.config = configure(site, sensors, step, days, group_size)
        self.group = next(iter(self.config.groups.values()))
        end = int(time.time()) // step * step
        self.history, self.live = range(end - round(days * 86_400 / step) * step, end, step), range(end, end)

    def label(self, second):
        return self.group.grid.label(second // self.step)

    def seed(self):
        names, give = list(self.config.groups), partial(seed_groups, self.site.config, self.history)
        give(names[:1])  # It makes the topics.
        with ProcessPoolExecutor(_SEEDERS, get_context("spawn")) as pool:
            list(pool.map(give, (names[first::_SEEDERS] for first in range(1, _SEEDERS + 1))))

    def load(self):
        """Until the workers have mined the history and given a whole tick's forecasts. The sensors report meanwhile."""
        self.forecasts, self._sender = Forecasts(self.config, self.sensors), Sender(self.config.kafka)
        self.workers, deadline = [self.site.start(), self.site.start()], time.time() + PATIENCE_SECONDS
        while not any(map(self.forecasts.is_whole, self.forecasts.keys)):
            if time.time() > deadline or any(worker.process.poll() is not None for worker in self.workers):
                sys.exit(f"The history was never mined.\n{self.site.logs()}")
            self.forecasts.listen(time.time() + 0.5)
            while self.live.stop + PERIOD_SECONDS <= time.time():
                self._report()
        self.events, self.first_checked = Topic(self.config, "events"), self.live.stop // self.step * self.step

    def next_tick(self):
        """Keep to the clock until a tick's last readings have been sent, and give the time of its end."""
        while True:
            self.forecasts.listen(until=self.live.stop + PERIOD_SECONDS)
            self._report()
            if self.live.stop % self.step == 0:
                return self.live.stop

    def _report(self):
        second, group, numbers = self.live.stop, self.group, range(self.sensors)
        for name, speed in zip(names_of(numbers), speeds(numbers, [second])[0].tolist(), strict=True):
            self._sender.send(group.topic_of(name), name, f'{{"time":{second},"{group.measures[0]}":{speed}}}')
        self._sender.flush()
        self.live = range(self.live.start, second + PERIOD_SECONDS, PERIOD_SECONDS)

    def delay(self, end):
        """From the end of a tick, when the sending of its last readings began, to its last forecast."""
        as_of = self.label(end - self.step)
        keys = self.forecasts.keys.get(as_of, {})
        if max(keys.values(), default=1) > 1:
            sys.exit(f"A forecast of {as_of} came twice.")
        if not self.forecasts.is_whole(as_of):
            return f"{self.sensors - len(keys):,} sensors went on to the next"
        return self.forecasts.last_at[as_of] - end

    def await_rules(self):
        deadline = time.time() + PATIENCE_SECONDS / 6
        while {health.as_of for health in read_health(self.config).values()} != {self.label(self.live[-1])}:
            if time.time() > deadline:
                sys.exit(f"The last rules never came.\n{self.site.logs()}")
            time.sleep(1)

    def check_events(self):
        """Each live tick of each group came once, and ends up with the states that were sent."""
        firsts, states = Counter(), {}
        for event in (json.loads(message.value()) for message in self.events.so_far()):
            firsts[event["group"], event["time"]] += "revision" not in event
            states[event["group"], event["time"]] = event["states"]
        seconds, each = range(self.first_checked, self.live.stop, PERIOD_SECONDS), self.step // PERIOD_SECONDS
        means = speeds(range(self.sensors), seconds).reshape(-1, each, self.sensors).mean(axis=1)
        # Of a mean that lies on a cut, the last bit decides.
        sides = [np.array(LABELS)[np.digitize(means + slack, CUTS)] for slack in (-1e-6, 1e-6)]
        for row, second in enumerate(seconds[::each]):
            for name, group in self.config.groups.items():
                key, sent = (name, self.label(second)), [side[row, numbers_of(group.sensors)] for side in sides]
                got = np.array([states.get(key, {}).get(sensor, "") for sensor in group.sensors])
                if firsts[key] != 1 or not ((got == sent[0]) | (got == sent[1])).all():
                    sys.exit(f"The event of {key} came {firsts[key]} times, or not with the states that were sent.")
        if rejected := self.site.read("rejected"):
            sys.exit(f"{len(rejected):,} readings were rejected.")
        return len(means) * len(self.config.groups)

    def check_rules(self, name):
        sensors, path = self.config.groups[name].sensors, self.site.directory / f"{name}.parquet"
        values = speeds(numbers_of(sensors), self.history, self.step), speeds(numbers_of(sensors), self.live)
        write_file(path, sensors, [*self.history, *self.live], np.concatenate(values))
        mined = by_id(lagrules("mine", path, "--config", self.site.config, "--group", name, "--format", "jsonl"))
        if mined != self.site.rules(name):
            sys.exit(f"The rules of {name} are not the {len(mined):,} that `mine` gives.")
        return len(mined) or sys.exit(f"{name} has no rules to compare; give more days.")


def cpu_seconds(workers):
    return sum(sum(psutil.Process(worker.process.pid).cpu_times()[:2]) for worker in workers)


def held_mb(workers):
    return sum(psutil.Process(worker.process.pid).memory_info().rss for worker in workers) / 1e6


def timed(step):
    began = time.time()
    step()
    print(f"{step.__name__}: {time.time() - began:.0f} s", file=sys.stderr)
    return time.time() - began


def measure(run, ticks):
    """Rows of a name and a figure. `ticks` come before the kill, and as many from it on."""
    yield "Seeding, s", timed(run.seed)
    yield "Mining the history and fitting, s", timed(run.load)
    (victim, survivor), ends = run.workers, []
    yield "CPU of both workers for that, s", cpu_seconds(run.workers)
    for _ in range(2 * ticks):
        ends.append(run.next_tick())
        if len(ends) == 1:
            cpu_before = cpu_seconds(run.workers)
        if len(ends) == ticks + 1:
            cpu_a_second = (cpu_seconds(run.workers) - cpu_before) / (ticks * run.step)
            peaks, held = [peak_mb(worker.process.pid) for worker in run.workers], held_mb(run.workers)
            victim.kill()
            killed_at, owners = time.time(), {name: health.owner for name, health in read_health(run.config).items()}
    run.forecasts.listen(until=time.time() + 120, awaited=run.label(run.live[-1]))
    for number, end in enumerate(ends, 1):
        yield f"Tick {number}{', with the kill' * (number == ticks + 1)}: to its last forecast, s", run.delay(end)
    whole = [end + delay for end in ends[ticks:] if isinstance(delay := run.delay(end), float)]
    yield "Takeover: from the kill to a whole tick's forecasts, s", whole[0] - killed_at if whole else "never"
    run.await_rules()
    yield "From the last tick to all its rules, s", time.time() - ends[-1]
    yield from ((f"Peak memory of worker {number} before the kill, MB", peak) for number, peak in enumerate(peaks, 1))
    yield "Peak memory of the survivor, with all groups, MB", peak_mb(survivor.process.pid)
    yield "A sensor's share of both workers' memory, KB", 1000 * held / run.sensors
    yield "A sensor's share of their CPU, ms in 30 s", 1000 * PERIOD_SECONDS * cpu_a_second / run.sensors
    stored = sum(health.state_bytes for health in read_health(run.config).values())
    yield "A sensor's share of the checkpoints, KB", stored / 1000 / run.sensors
    yield "At these shares, 200,000 sensors take GB", 200 * held / run.sensors
    yield "At these shares, 200,000 sensors keep cores busy", 200_000 * cpu_a_second / run.sensors
    survivor.kill()
    yield "Assignments, of which 3 are planned", sum(each.log.read_text().count("INFO mining") for each in run.workers)
    yield "Live events, all as sent and once each", run.check_events()
    if not (taken := [name for name, owner in owners.items() if owner.endswith(f":{victim.process.pid}")]):
        sys.exit("The worker that was killed had no groups.")
    yield "Groups that were taken over", len(taken)
    sampled = dict.fromkeys([taken[0], *[name for name in owners if name not in taken][:1]])
    yield f"Rules of {' and '.join(sampled)}, all as mine gives them", sum(map(run.check_rules, sampled))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=1000)
    parser.add_argument("--days", type=float, default=28, help="of history")
    parser.add_argument("--step", default="30s", help="a multiple of 30s")
    parser.add_argument("--ticks", type=int, default=3, help="before the kill, and as many from it on")
    parser.add_argument("--group-size", type=int, default=GROUP_SIZE)
    given = parser.parse_args()
    with sites() as new_site, new_site() as site:
        run = Run(site, given.sensors, Span.parse(given.step).ms // 1000, given.days, given.group_size)
        title = f"{given.sensors:,} sensors in {len(run.config.groups)} groups, {given.days:g} days at {given.step}"
        rows = []
        try:
            rows.extend(measure(run, given.ticks))
        finally:
            print_table(title, ["Measure", "Figure"], rows)


if __name__ == "__main__":
    main()
