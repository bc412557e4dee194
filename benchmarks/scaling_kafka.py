"""Each feature through Kafka, beside a Faust agent that does nothing, on the inputs of `scaling`.

A worker's time runs from its first fetch to its last rules, and so includes loading its kernels.
Usage: [readings | flows] [SEED]
"""

import sys
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.draining import IDLE_FAUST, await_records, await_rules, drain, peer_rate, sites
from benchmarks.inputs import FLOWS, START, STEP, STREAMS, Stream, seed_of_today, ways_to_mine, write_flows
from benchmarks.scaling import LAGRULES
from benchmarks.timing import Timing, measure_command, print_table
from lagrules.models.config import Config


def command(site, name: str, *files: Path) -> tuple[str, Timing]:
    return name, measure_command([*LAGRULES, name, site.config, *files])


def on_readings(new_site, stream: Stream, path: Path) -> Iterator[tuple[str, Timing]]:
    """Every way to mine reads the same topics, which the first has filled."""
    group = {"sensors": stream.names, "step": "5m", "window": f"{stream.ticks}ticks"}
    group |= {"states": {"speed": {"cuts": stream.cuts}}, "topic": f"{path.stem.replace(' ', '-')}.{{sensor}}"}
    last_ms, records = int(stream.time_of(stream.ticks - 1).timestamp() * 1000), stream.ticks * stream.sensors
    for feature, options in ways_to_mine(stream).items():
        with new_site() as site:
            site.configure(g=group | options)
            if first := feature == "mine":
                yield command(site, "replay", path)
                yield "idle Faust", Timing(records / peer_rate(IDLE_FAUST, site, records), float("nan"), None)
            yield (
                feature.replace("mine", "worker"),
                drain(site, partial(await_rules, Config.load(site.config), last_ms)),
            )
            if first:
                yield command(site, "rules")
    with new_site() as site:
        site.configure(g=group)
        yield command(site, "seed", path)


def on_flows(new_site, count: int, path: Path, with_peer: bool = True) -> Iterator[tuple[str, Timing]]:
    with new_site() as site:
        site.configure(flows={"f": {"topic": site.source("flows"), "window": "5m"}})
        yield command(site, "replay", path)
        # A later flow closes the last window, as a live exporter's would.
        end = START + STEP * (timedelta(milliseconds=count - 1) // STEP + 1)
        site.send(
            site.source("flows"), dict.fromkeys(("start", "end"), (end + 12 * STEP).isoformat()) | {"proto": 6}, "f"
        )
        site.flush()
        if with_peer:
            yield "idle Faust", Timing(count / peer_rate(IDLE_FAUST, site, count), float("nan"), None)

        def is_last(rule: dict) -> bool:
            return rule["interval"][1].startswith(f"{end:%FT%R}")

        yield "worker", drain(site, partial(await_records, Config.load(site.config), "flow-rules", ["f"], is_last))
        yield command(site, "rules")


def show(title: str, timings: dict[str, dict[str, Timing]]) -> None:
    def cell(timing: Timing) -> str:
        return f"{timing.seconds:.3g}" + (f" ({timing.peak_mb:.0f})" if timing.peak_mb else "")

    rows = [(feature, *(cell(each[feature]) for each in timings.values())) for feature in next(iter(timings.values()))]
    ratios = (each["idle Faust"].seconds / each["worker"].seconds for each in timings.values())
    print_table(title, ["Seconds (peak MB)", *timings], [*rows, ("worker, times as fast as idle Faust", *ratios)])


def time_readings(new_site, folder: Path, seed: int) -> None:
    # This run compiles the kernels that are not yet cached, and warms the broker.
    STREAMS["usual"].write(path := folder / "warming.csv", seed)
    list(on_readings(new_site, STREAMS["usual"], path))
    timings = {}
    for size, stream in STREAMS.items():
        stream.write(path := folder / f"{size}.csv", seed)
        timings[size] = dict(on_readings(new_site, stream, path))
    show(f"Readings through Kafka, seed {seed}", timings)


def time_flows(new_site, folder: Path, seed: int) -> None:
    write_flows(path := folder / "warming.csv", FLOWS["usual"], seed)
    list(on_flows(new_site, FLOWS["usual"], path, with_peer=False))
    timings = {}
    for size in "usual", "10x flows":
        write_flows(path := folder / f"flows {size}.csv", FLOWS[size], seed)
        timings[f"{FLOWS[size]:,} flows"] = dict(on_flows(new_site, FLOWS[size], path))
    show(f"Flows through Kafka, seed {seed}", timings)


def main() -> None:
    parts = {"readings": time_readings, "flows": time_flows}
    seed = next((int(word) for word in sys.argv[1:] if word not in parts), seed_of_today())
    with TemporaryDirectory() as folder, sites() as new_site:
        for name in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[name](new_site, Path(folder), seed)


if __name__ == "__main__":
    main()
