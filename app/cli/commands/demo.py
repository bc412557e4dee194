"""`lagrules demo`: the whole system on a simulated freeway."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from lagrules.cli.interrupts import unwind_on_ctrl_c
from lagrules.cli.platforms import refuse_windows


def command(
    method: Annotated[Literal["exact", "lossydl", "tlt"], Option(help="How the stream is summarised.")] = "exact",
    duration: Annotated[str | None, Option(help="Stop this long after the first rules, such as 30s.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="The dashboard's port; 8050 if it is free.")] = None,
    feed: Annotated[
        Path | None, Option(metavar="CONFIG", help="Start nothing: only send simulated traffic to these groups.")
    ] = None,
) -> None:
    """Run Kafka, a simulated freeway, a worker and the dashboard, and print rules as they come."""
    if not feed:
        refuse_windows()
    import math
    from contextlib import suppress

    from lagrules.broker.processes import interrupt_on_termination
    from lagrules.demo.show import run_demo
    from lagrules.demo.traffic import feed_forever
    from lagrules.models.config import Config
    from lagrules.models.errors import ConfigError
    from lagrules.models.spans import Span

    if feed and (duration or port or method != "exact"):
        raise ConfigError("--feed starts no worker or dashboard and runs until stopped, so it takes no other option")
    try:
        seconds = Span.parse(duration).ms / 1000 if duration else math.inf
    except ValueError as error:
        raise ConfigError(f"--duration: {error}") from None
    interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        if feed:
            feed_forever(Config.load(feed))
        else:
            unwind_on_ctrl_c()
            run_demo(method, seconds, port)
