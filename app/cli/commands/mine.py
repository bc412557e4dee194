"""`lagrules mine`: rules from files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lagrules.cli.options import ConfigOption, Files, GroupOption, RuleFormatOption, check_output, with_options
from lagrules.models.layout import ClassOptions, Layout, Scope
from lagrules.models.settings import Settings
from lagrules.notes import note, progress

if TYPE_CHECKING:
    import polars as pl

_SCREENFUL = 25


@with_options(ClassOptions, Scope, Settings, Layout)
def command(
    files: Files,
    format: RuleFormatOption = "table",
    config: ConfigOption = None,
    group: GroupOption = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report to this file.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the rules, for `lagrules count`.")
    ] = None,
    **options: Any,
) -> None:
    """Find rules in files of readings, with no Kafka.

    \b
    Examples:
      lagrules mine speed.csv
      lagrules mine speed.csv --cuts 45,58 --labels congested,slow,free --targets congested --report rules.html
      lagrules mine flow.csv occupancy.csv --cuts occupancy=0.1,0.15 --timezone America/Los_Angeles
      lagrules mine stations.csv.gz --measure speed --step 15m --missing -1 --format jsonl
    """
    check_output("--report", report, config, *files)
    check_output("--save", save, config, report, *files)
    with progress("Reading"):
        import polars as pl

        from lagrules.api.rules import frames_of, mined
        from lagrules.cli.printing import print_rules, print_texts
        from lagrules.cli.rule_table import misses_in_words
        from lagrules.files.loading import load
        from lagrules.files.saved import save_rules
        from lagrules.mining.rules.frames import rule_frame
        from lagrules.mining.survey.ranking import doubts_in_words
        from lagrules.models.wording import counted

        loaded = load(files, config=config, group=group, **options)
    note(*loaded.notes)
    with progress("Mining rules") as advance:
        result = mined(loaded)

        def found() -> Iterator["pl.DataFrame"]:
            for frame in frames_of(result, loaded):
                yield frame
                advance(len(frame))

        frames: Iterable[pl.DataFrame] = found()
        if report:
            from lagrules.dashboard.report import origin_of, report_of

            # The report comes first, since a closed pipe ends the program.
            frames = [pl.concat(frames, rechunk=False)]
            report_of(loaded.windowed, loaded.settings, frames[0], result, origin_of(files, loaded)).save(report)
        if save:
            frames = [pl.concat(frames, rechunk=False)]
            save_rules(save, frames[0], loaded, bool(options.get("trends")))
        rest = 0
        if format == "table" and not (loaded.settings.all or loaded.settings.top):
            ranked = pl.concat(frames)
            frames, rest = [ranked.head(_SCREENFUL)], max(len(ranked) - _SCREENFUL, 0)
        count = print_texts(frames, loaded.settings.grid.step) if format == "text" else print_rules(frames, format)
    note(*doubts_in_words(result.doubts))
    if result.misses:
        note(*misses_in_words(rule_frame(result.misses, loaded.settings.grid).to_dicts()))
    if rest:
        note(f"These are the best {count} of {count + rest:,} rules; --top N shows more, and csv and jsonl give all")
    elif count:
        note(f"Found {counted(count, 'rule')}")
    elif loaded.settings.all:
        note("Found no rule; try a lower --min-support or --min-confidence")
    else:
        note("Found no rule that beats chance; try more data, other --cuts, or --all")
