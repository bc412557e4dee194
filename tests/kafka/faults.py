"""The seeded fault suite. `python -m tests.kafka.faults` runs its long form; CI runs each kind once.

Faults strike real workers and brokers while they take the stream of `tests.kafka.stream`. With `--release`, each trial
begins under an earlier release, which is killed amid its work.
"""

import argparse
import random
import signal
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import KafkaException

from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.state.placements import read_placements
from lagrules.agents.state.progress import read_progress
from lagrules.models.config import Config
from tests.kafka import traffic
from tests.kafka.cluster import bootstrap, one_broker, three_brokers
from tests.kafka.crashing import STEPS
from tests.kafka.harness import Site, wait_for
from tests.kafka.stream import GROUPS, TICKS_A_SECOND, Stream


class Trial:
    def __init__(self, site, nodes, seed, burst, release):
        self.site, self.nodes, self.random = site, nodes, random.Random(seed)
        self.stream = Stream(site, seed, burst)
        self.as_of, self.status_offsets = dict.fromkeys(GROUPS, ""), {}
        site.start(python=release).ready()
        # These are checked as they were written, while the changelog is compacted all the time.
        for topic in "rules", "forecasts":
            site.alter(topic, "min.compaction.lag.ms", 86_400_000)
        site.alter("changelog", "segment.ms", 2000)
        site.alter("changelog", "delete.retention.ms", 5000)
        self.stream.start()
        if release:
            self.await_mining("the release", ticks_ahead=5 * TICKS_A_SECOND)
            self.strike("kill all")
        site.alter("alerts", "min.compaction.lag.ms", 86_400_000)
        self.stream.late_share = 0.01

    @property
    def alive(self):
        return [worker for worker in self.site.workers if worker.process.poll() is None]

    def strike(self, fault):
        """Inflict `fault`, and return the seconds until mining goes on."""
        time.sleep(self.random.random())
        name, _, step = fault.partition(": ")
        getattr(self, name.replace(" ", "_"))(*([step] if step else []))
        began = time.monotonic()
        if not self.alive:
            self.site.start()
        self.await_mining(f"recovery from {fault}")
        self.assert_none_gave_up()
        return time.monotonic() - began

    def assert_none_gave_up(self):
        """A worker ends only when it is told to, or killed."""
        for worker in self.site.workers:
            status = worker.process.poll()
            assert status in (None, 0, -signal.SIGKILL), f"exit status {status}:\n{worker.log.read_text()[-8000:]}"

    def await_mining(self, what, ticks_ahead=0):
        """Wait until every group has mined a tick that is yet to be produced."""
        wanted = traffic.stamp(self.stream.ticks + ticks_ahead)

        def has_mined():
            with suppress(KafkaException):
                for message in self.site.read("status", self.status_offsets):
                    self.as_of[message.key().decode()] = self.site.decode(message)["as_of"]
                    self.status_offsets[message.partition()] = message.offset() + 1
            return min(self.as_of.values()) >= wanted

        wait_for(has_mined, lambda: f"{what}\n{self.site.logs()}")

    def kill(self):
        self.random.choice(self.alive).kill()

    def kill_all(self):
        for worker in self.alive:
            worker.kill()

    def terminate(self):
        assert self.random.choice(self.alive).stop() == 0

    def join(self):
        if len(self.alive) == 3:
            self.terminate()
        self.site.start(fresh=True).ready()

    def crash(self, step):
        if len(self.alive) == 3:
            self.terminate()
        trigger = self.site.directory / f"crash{len(self.site.workers)}"
        worker = self.site.start(
            module="tests.kafka.crashing", environment={"CRASH_AT": step, "CRASH_WHEN": str(trigger)}
        )
        worker.ready()
        trigger.touch()
        assert wait_for(worker.process.poll, f"a crash {step}") == -signal.SIGKILL

    def pause(self):
        """Stop a worker until the others have taken its groups, and then let it run into them."""
        if len(self.alive) == 1:
            self.site.start().ready()
        worker = self.random.choice(self.alive)
        worker.process.send_signal(signal.SIGSTOP)
        self.await_mining("the others to take over", ticks_ahead=TICKS_A_SECOND)
        worker.process.send_signal(signal.SIGCONT)

    def damage(self):
        """Overwrite, or delete, a chunk of a committed checkpoint while no worker runs."""
        self.kill_all()
        name = self.random.choice(list(GROUPS))
        cluster = Cluster(Config.load(self.site.config).kafka)
        partition = read_placements(cluster)[name].partition
        manifest = read_progress(cluster, [partition])[name].manifest
        key, _ = self.random.choice([chunk for chunks in manifest.values() for chunk in chunks])
        changelog = f"{self.site.prefix}.changelog"
        self.site.send(changelog, self.random.choice([b"rubbish", None]), key, partition=partition)
        self.site.send(changelog, b"live", "last", partition=partition)
        self.site.flush()

    def compact(self):
        """Recover from a changelog that the cleaner has been through."""

        def thinned():
            offsets = [message.offset() for message in self.site.read("changelog") if message.partition() == 0]
            return offsets and len(offsets) < offsets[-1] / 2

        wait_for(thinned, "compaction")
        self.kill_all()

    def restart_broker(self):
        node = self.random.choice(self.nodes)
        self.random.choice([node.stop, node.kill])()
        if len(self.nodes) > 1:
            self.await_mining("mining on two brokers")
        node.start()
        wait_for(self.in_sync, "the replicas to catch up")

    def in_sync(self):
        with suppress(KafkaException):
            partitions = [
                p for t in self.site.admin.list_topics(timeout=5).topics.values() for p in t.partitions.values()
            ]
            return all(len(partition.isrs) == len(partition.replicas) for partition in partitions)
        return False


KINDS_OF_FAULT = ["kill", "compact", "terminate", "join", "pause", "damage"]


def run(directory, nodes, faults, seed, report=lambda line: None, burst=4, release=None):
    with closing(Site(bootstrap(nodes), "faults", directory)) as site:
        trial = Trial(site, nodes, seed, burst, release)
        for number, fault in enumerate(faults, 1):
            report(f"{number:4} {fault}: mining again after {trial.strike(fault):.1f} s")
        trial.stream.stop()
        checked = trial.stream.verify()
        trial.assert_none_gave_up()
        report(f"{len(faults)} faults on {len(nodes)} broker(s): {checked}, each exactly once")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--burst", type=int, default=4, help="ticks sent at a time; above 10, none raises an alert")
    parser.add_argument("--release", metavar="PYTHON", help="an interpreter that has an earlier release installed")
    options = parser.parse_args()
    rng, say = random.Random(options.seed), lambda line: print(line, flush=True)
    weights = {"kill": 4, "terminate": 3, "join": 4, "pause": 3, "restart broker": 1.5}
    if options.release:
        # What an earlier release made of its readings cannot be made again, so damage would call for a rebuild.
        weights["damage"] = 0
    kinds = [*KINDS_OF_FAULT, *(f"crash: {step}" for step in STEPS), "restart broker"]
    faults = rng.choices(kinds, [weights.get(kind, 1) for kind in kinds], k=options.faults)
    split = len(faults) * 4 // 5
    with tempfile.TemporaryDirectory(prefix="lagrules-faults-") as scratch:
        with one_broker(Path(scratch, "one")) as node:
            run(Path(scratch, "one"), [node], faults[:split], options.seed, say, options.burst, options.release)
        with three_brokers(Path(scratch, "three")) as nodes:
            run(Path(scratch, "three"), nodes, faults[split:], options.seed, say, options.burst, options.release)


if __name__ == "__main__":
    main()
