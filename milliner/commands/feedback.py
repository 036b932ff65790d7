from argparse import ArgumentParser, Namespace

from milliner.commands import JOURNAL_HELP, Result, add_model_arguments
from milliner_models.errors import NotFound


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "data",
        nargs="?",
        help="what `evaluate` takes, or a table of the target and kept requests' `request_id`",
    )
    what.add_argument(
        "--erase", metavar="DEVICE", help="delete the feedback and requests of this X-Device-Id"
    )
    add = parser.add_argument
    add("--target", metavar="COL", help="the true answers, if not under the model's own name")
    add("--encoding", help="if not UTF-8, UTF-16 or Windows-1252")
    add("--journal", metavar="FOLDER", help=JOURNAL_HELP)


def run(arguments: Namespace) -> Result:
    from milliner.api import feedback

    if arguments.erase is not None:
        return _erase(arguments)
    taken = feedback(
        arguments.name,
        arguments.data,
        version=arguments.version,
        target=arguments.target,
        encoding=arguments.encoding,
        store=arguments.store,
        journal=arguments.journal,
    )
    return Result(taken, str(taken))


def _erase(arguments: Namespace) -> Result:
    from milliner_models.journal.feedback import erase_device
    from milliner_models.journal.journal import Journal
    from milliner_models.store import Store

    store, name = Store(arguments.store), arguments.name
    (journal := Journal(store, arguments.journal)).check_exists()
    if name not in journal.names():
        raise NotFound(
            f"The journal at {journal.location} has nothing of {name}. If the servers write "
            "elsewhere, give --journal.",
            code="journal_not_found",
        )
    rows, requests = erase_device(journal, name, arguments.erase)
    text = f"Erased from {journal.location}: {rows:,} rows of feedback, {requests:,} kept requests."
    if not rows + requests:
        text = f"The journal at {journal.location} has nothing of that device."
    if rows:
        text += "\nA version that was trained with --feedback has learned from them: retrain it."
    return Result({"name": name, "feedback_rows": rows, "requests": requests}, text)
