from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    port: Annotated[int | None, Option(min=1, max=65535, help="Serve /metrics and /healthz on this port.")] = None,
    host: Annotated[str, Option(help="The address to serve them on.")] = "127.0.0.1",
    check: Annotated[bool, Option("--check", help="Show how a sample of each topic is read; write nothing.")] = False,
    log_format: Annotated[LogFormat, Option(help="How the log is written.")] = LogFormat.TEXT,
    verbose: Annotated[bool, Option("--verbose", help="Log what Faust and the Kafka clients say too.")] = False,
) -> None:
    """Create missing topics and run the agents.

    Example: lagrules worker corridor.toml --port 9100
    """
    from lagrules.models.config import Config

    settings = Config.load(config)
    if check:
        from lagrules.checking import check_topics

        check_topics(settings)
        return
    from lagrules.agents.logs import log_to_stderr
    from lagrules.agents.worker import run_worker

    log_to_stderr(as_json=log_format == LogFormat.JSON, verbose=verbose)
    run_worker(settings, host, port)
