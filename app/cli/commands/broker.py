"""`lagrules broker`: a local Kafka."""

from pathlib import Path
from typing import Annotated

from typer import Option


def command(
    port: Annotated[int, Option(min=1, max=65535, help="The port that clients connect to.")] = 9092,
    directory: Annotated[Path, Option("--dir", help="The folder for its data, kept between runs.")] = Path(
        "lagrules-kafka"
    ),
    class_path: Annotated[bool, Option("--class-path", help="Only print its jars, for Kafka's own tools.")] = False,
) -> None:
    """Run a one-node Apache Kafka on 127.0.0.1, until Ctrl-C."""
    import time
    from contextlib import suppress

    from lagrules.broker.java import java_command
    from lagrules.broker.launcher import Broker
    from lagrules.broker.processes import interrupt_on_termination
    from lagrules.cli.interrupts import unwind_on_ctrl_c
    from lagrules.models.errors import BrokerError
    from lagrules.notes import note

    if class_path:
        print(java_command()[-1])
        return
    unwind_on_ctrl_c()
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), Broker(directory, port) as broker:
        note(f"Kafka is ready on {broker.address}, with its data in {directory}. Ctrl-C stops it.")
        while broker.running:
            time.sleep(0.2)
        raise BrokerError(f"Kafka stopped by itself; see {broker.log}")
