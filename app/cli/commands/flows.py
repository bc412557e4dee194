"""`lagrules flows`: temporal association rules from files."""

from typing import Annotated, Any

import typer

from lagrules.cli.options import ByIntervalOption, ConfigOption, Files, FormatOption, GroupOption, with_options
from lagrules.models.flows import FlowQuery
from lagrules.notes import note, progress


@with_options(FlowQuery)
def command(
    files: Files,
    from_: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Leave out what is before this.")] = None,
    to: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Leave out what is after this.")] = None,
    by_interval: ByIntervalOption = False,
    format: FormatOption = "table",
    config: ConfigOption = None,
    group: GroupOption = None,
    **options: Any,
) -> None:
    """Find what goes together in network flows, and when.

    Reads nfdump's CSV, other exports with named columns, tables of start,end,items, and FIMI .dat files.

    \b
    Examples:
      lagrules flows export.csv.gz --window 5m
      lagrules flows export.csv --items src_ip,dst_port --ipv4-prefix 24 --from '2020-02-25 08:30'
      lagrules flows chess.dat --itemsets --min-support 0.8
    """
    with progress("Reading flows") as advance:
        from lagrules.cli.flow_tables import print_findings, print_flow_rules
        from lagrules.files.flows.query import FlowSearch, query_of

        defaults = {"gone": True} if format == "table" else {}
        query = query_of({**defaults, **options, "from_": from_, "to": to}, config, group)
        search = FlowSearch(files, query, advance)
    with progress("Mining"):
        if format != "table" or by_interval or query.all or query.itemsets or options.get("gone"):
            print_flow_rules(search.frames(), format, query.timezone)
        else:
            frames = list(search.frames())
            print_findings(frames, query.timezone, search.intervals_mined)
    note(*search.notes)
