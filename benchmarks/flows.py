"""`lagrules flows` on files of up to ten million flows: time, and memory beside the number of distinct itemsets."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.timing import data_folder, measure_command, print_table

BLOCK = 1_000_000
START_MS = 1_582_617_600_000


def flow_columns(count, seed=0):
    """Flows between busy and quiet hosts, half of them replies, with a random port at the client's end."""
    rng = np.random.default_rng(seed)
    clients, servers = rng.zipf(1.3, count) % 5000, rng.zipf(1.2, count) % 50_000
    services = np.array([443, 53, 80, 123, 25, 22, 993, 3389])[np.minimum(servers % 11, rng.geometric(0.5, count)) % 8]
    hosts, ports = np.array([clients, servers + 65_536]), np.array([rng.integers(32_768, 61_000, count), services])
    reply = rng.random(count) < 0.5
    hosts, ports = np.where(reply, hosts[::-1], hosts), np.where(reply, ports[::-1], ports)
    addresses = pl.Series([f"10.{host >> 16}.{host >> 8 & 255}.{host & 255}" for host in range(2 * 65_536)])
    protocols = pl.Series(["TCP", "UDP"])[np.isin(services, (53, 123)).astype(np.uint32)]
    return pl.DataFrame(
        {"sa": addresses[hosts[0]], "da": addresses[hosts[1]], "sp": ports[0], "dp": ports[1], "pr": protocols}
    )


def write_flows(path, count, pool=None):
    """A thousand flows a second, drawn from the rows of `pool` if there is one. Gives how many itemsets differ."""
    hashes = []
    with path.open("wb") as file:
        for block in range(count // BLOCK):
            rng = np.random.default_rng(block)
            values = flow_columns(BLOCK, block) if pool is None else pool[rng.integers(0, len(pool), BLOCK)]
            end = START_MS + block * BLOCK + np.arange(BLOCK)
            times = pl.DataFrame({"ts": end - rng.integers(0, 60_000, BLOCK), "te": end}).cast(pl.Datetime("ms"))
            times.hstack(values).write_csv(file, include_header=not block, datetime_format="%F %T")
            hashes.append(values.hash_rows().unique())
    return pl.concat(hashes).n_unique()


def run(path, *options):
    timing = measure_command([sys.executable, "-m", "lagrules", "flows", path, "--format", "jsonl", *options])
    return " ".join(options), timing.seconds, timing.cpu_seconds, timing.peak_mb


def main():
    office = data_folder() / "flows" / "office_nfdump.csv.gz"
    run(office)
    rows = [("17,449 (office)", 17_428, *run(office, "--window", "5m"))]
    with TemporaryDirectory() as folder:
        path, pool = Path(folder) / "flows.csv", flow_columns(50_000)
        for count, drawn_from in ((BLOCK, pool), (10 * BLOCK, pool), (BLOCK, None), (10 * BLOCK, None)):
            distinct = write_flows(path, count, drawn_from)
            rows.append((count, distinct, *run(path)))
        rows.append((count, distinct, *run(path, "--window", "5m")))
    print_table("Flows from a file", ["Flows", "Distinct itemsets", "Options", "s", "CPU, s", "Peak, MB"], rows)


if __name__ == "__main__":
    main()
