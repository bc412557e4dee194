"""`lagrules topics`: what an administrator must provide."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

if TYPE_CHECKING:
    from lagrules.agents.kafka.differences import Difference
    from lagrules.agents.kafka.needs import TopicNeed, TopicSettings
    from lagrules.models.config import Config

Rows = list[dict[str, Any]]


def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    offline: Annotated[bool, Option("--offline", help="Do not ask the cluster how it differs.")] = False,
    format: Annotated[Literal["table", "jsonl"], Option(help="How to print the results.")] = "table",
) -> None:
    """Print the topics, settings and ACLs that a deployment needs, and how the cluster differs.

    Exits with 1 when a difference would keep a worker from starting.

    \b
    Examples:
      lagrules topics corridor.toml
      lagrules topics corridor.toml --offline --format jsonl
    """
    from lagrules.agents.kafka.cluster import Cluster
    from lagrules.agents.kafka.differences import Audit
    from lagrules.agents.kafka.needs import REPLICAS
    from lagrules.models.config import Config
    from lagrules.models.errors import BrokerError

    settings = Config.load(config)
    kafka = settings.kafka
    if offline:
        _print_needs(settings, kafka.partitions, kafka.replication or REPLICAS, format)
        return
    try:
        cluster = Cluster(kafka)
    except BrokerError as error:
        raise BrokerError(f"{error}\nWith --offline, this command needs no cluster.") from None
    audit = Audit(cluster)
    # Two brokers are more likely three with one down than a whole cluster.
    _print_needs(settings, audit.partitions, kafka.replication or (REPLICAS if cluster.brokers > 1 else 1), format)
    differences = [*audit.of_topics(), *audit.of_access(settings)]
    _print_differences(differences, format)
    if any(difference.is_fault for difference in differences):
        raise Exit(1)


def _print_needs(config: "Config", partitions: int, replicas: int, format: str) -> None:
    from lagrules.agents.kafka.needs import acls, own_needs, source_need

    needs = own_needs(config.kafka, partitions)
    rules = [acl._asdict() for acl in acls(config)]
    if format == "jsonl":
        _print_records("topic", [_topic(need, replicas) for need in needs])
        _print_records("input", [_topic(source_need(name), replicas) for name in sorted(config.source_topics)])
        _print_records("acl", rules)
        return
    from lagrules.cli.printing import print_text
    from lagrules.models.wording import listed

    topics = [_topic(need, replicas) for need in needs]
    _print_table(
        "Topics",
        [{"topic": t["name"], **{key: t[key] for key in ("partitions", "replicas", "settings")}} for t in topics],
    )
    _print_table(
        "\nAlso, unless the service refuses them (the first two keep records through a broker's failure)",
        [{"topic": t["name"], "settings": t["advised"]} for t in topics],
    )
    print_text(f"\nThe producers' topics, which must not be compacted: {listed(sorted(config.source_topics), 12)}\n")
    _print_table("\nACLs that allow the worker's principal", rules)


def _topic(need: "TopicNeed", replicas: int) -> dict[str, Any]:
    advised = {key: value for key, value in need.wishes(replicas)[0].items() if key not in need.settings}
    shape = {"name": need.name, "partitions": need.partitions, "replicas": replicas}
    return shape | {"settings": _as_text(need.settings), "advised": _as_text(advised)}


def _as_text(settings: "TopicSettings") -> dict[str, str]:
    return {key: str(value) for key, value in settings.items()}


def _print_differences(differences: list["Difference"], format: str) -> None:
    from lagrules.agents.kafka.differences import in_words
    from lagrules.cli.printing import print_text

    if format == "jsonl":
        _print_records("difference", [difference._asdict() for difference in differences])
        return
    for title, is_fault in ("Faults, which keep a worker from starting", True), ("Other differences", False):
        if lines := in_words(difference for difference in differences if difference.is_fault == is_fault):
            print_text(f"\n{title}\n" + "".join(f"  {line}\n" for line in lines))
    if not differences:
        print_text("\nThe cluster has all that is needed.\n")


def _print_records(kind: str, rows: Rows) -> None:
    from lagrules.cli.printing import print_text

    print_text("".join(json.dumps({"kind": kind} | row) + "\n" for row in rows))


def _print_table(title: str, rows: Rows) -> None:
    import polars as pl

    from lagrules.cli.printing import print_frames, print_text

    def cell(value: Any) -> Any:
        words = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else value
        return " ".join(words) if isinstance(words, list | tuple) else words

    print_text(f"{title}\n")
    print_frames([pl.DataFrame([{name: cell(value) for name, value in row.items()} for row in rows])], "table")
