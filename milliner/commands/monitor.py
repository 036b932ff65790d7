from argparse import ArgumentParser, Namespace
from pathlib import Path

from milliner.commands import JOURNAL_HELP, Result, add_model_arguments

ALERT = 2


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = f"Exits with 0 when all is well, {ALERT} on an alert, and 1 if it cannot tell."
    add_model_arguments(parser)
    add = parser.add_argument
    add("--since", metavar="WHEN", default="30d", help="12h, 7d, 2w or a date (default: 30d)")
    add("-o", "--output", type=Path, metavar="PAGE.html", help="also write a page with plots")
    add(
        "--ignore",
        action="extend",
        nargs="+",
        default=[],
        metavar="COL",
        help="raise no alert for the drift of this column, or of the target's answers",
    )
    add("--journal", metavar="FOLDER", help=JOURNAL_HELP)


def run(arguments: Namespace) -> Result:
    from milliner.api import monitor

    found = monitor(
        arguments.name,
        since=arguments.since,
        version=arguments.version,
        ignore=arguments.ignore,
        page=arguments.output,
        store=arguments.store,
        journal=arguments.journal,
    )
    return Result(found, str(found), ALERT if found.alerts else 0)
