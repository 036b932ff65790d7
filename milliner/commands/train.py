from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from milliner.commands import JOURNAL_HELP, Result
from milliner.terminal import say
from milliner_models.jit import clock
from milliner_models.system.garbage_collection import lasting_imports

_KINDS = "auto linear mlp cnn tree bagging forest adaboost boosting stacking"


def add_arguments(parser: ArgumentParser) -> None:
    # Options that are not given stay out of the result, so that a retrain can inherit them.
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": SUPPRESS}
    one: dict[str, Any] = {"default": SUPPRESS}
    off: dict[str, Any] = {"action": "store_false", "default": SUPPRESS}

    add = parser.add_argument
    add(
        "data",
        help="a table, a folder or quoted pattern of its parts, or a folder with a "
        "sub-folder of pictures or recordings per class; a table may name such files",
    )
    add("--name", required=True, help="the name to store the model under")
    add("--target", metavar="COL", help="the column to predict; several mean multilabel", **many)
    add("--model", choices=_KINDS.split(), metavar="KIND", help=f"{_KINDS} (default: auto)", **one)
    add("--task", choices=["classification", "regression", "multilabel"], **one)
    add(
        "--set", dest="settings", type=_setting, metavar="KEY=VALUE", help="a model setting", **many
    )
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="the time for the whole command (default: 60 for a table with --model auto; no limit "
        "for other kinds, pictures and recordings)",
        **one,
    )
    add(
        "--from",
        dest="start_from",
        metavar="MODEL",
        help="a network or backbone to build on; for text, a sentence encoder or `none`",
        **one,
    )
    add("--seed", type=int, metavar="N", **one)
    add("--scheduler", metavar="ADDRESS", help="search on this Dask cluster")

    add = parser.add_argument_group("tables").add_argument
    add("--drop", metavar="COL", help="leave this column out", **many)
    add("--type", dest="types", type=_of_column, metavar="COL=number|category|date|text", **many)
    add("--optional", metavar="COL", help="let requests leave this column out", **many)
    add("--encoding", help="if not UTF-8, UTF-16 or Windows-1252", **one)
    add("--timezone", metavar="ZONE", help="whose clock to read times by: Europe/Paris", **one)
    add("--group", metavar="COL|none", help="keep its rows together (default: found)", **one)
    add("--time", metavar="COL|none", help="test on its latest rows (default: found)", **one)
    add("--weight", metavar="COL", help="how much each row counts, in fits and in scores", **one)
    add(
        "--monotone",
        type=_of_column,
        metavar="COL=up|down",
        help="as this column rises, the answer never falls (up) or never rises (down)",
        **many,
    )
    add("--degree", type=int, metavar="N", help="add polynomial features up to this degree", **one)
    add("--select", type=_count, metavar="N|all", help="learn from the N best columns", **one)

    add = parser.add_argument_group("pictures and recordings").add_argument
    add("--files", metavar="COL|none", help="the column that names them (default: found)", **one)
    add("--no-augment", dest="augment", help="train on the examples as they are", **off)
    add("--preview", type=Path, metavar="FOLDER", help="write augmented examples there and stop")

    add = parser.add_argument_group("judging and publishing").add_argument
    add("--test", metavar="DATA", help="score on these examples, and learn from all of `data`")
    add(
        "--metric",
        metavar="NAME",
        help="what the search and the retrain check optimise: log_loss, auc, f1, rmse or mae",
        **one,
    )
    add("--positive", metavar="CLASS", help="of two classes, the one to detect", **one)
    add("--threshold", type=float, metavar="P", help="say positive from this probability", **one)
    add("--baseline", type=float, metavar="COST", help="a cost known to be reachable", **one)
    add("--no-promote", dest="promote", help="store the version without making it live", **off)

    about = "Options that are not given are inherited from the live version."
    add = parser.add_argument_group("retraining", about).add_argument
    add("--feedback", action="store_true", help="also learn from the journal's corrections", **one)
    add("--journal", metavar="FOLDER", help=JOURNAL_HELP, **one)
    add("--unset", metavar="OPTION", help="do not inherit this one: budget, drop, from ...", **many)
    add("--new-schema", action="store_true", help="inherit no options, columns or classes", **one)


def run(arguments: Namespace) -> Result:
    started = clock.now()
    with lasting_imports():
        from milliner_models.store import Store
        from milliner_training.core.options import KEYS
        from milliner_training.pipeline.planning import preview
        from milliner_training.pipeline.recipe import options_for
        from milliner_training.pipeline.train import train
        from milliner_training.report.build import build_report

    given = {key: value for key, value in vars(arguments).items() if key in (*KEYS, "unset")}
    given |= {key: dict(given[key]) for key in ("settings", "types", "monotone") if key in given}
    store = Store(arguments.store)
    options = options_for(arguments.data, given, store, say)
    if arguments.preview:
        preview(arguments.data, options, store, say, arguments.preview)
        return Result({"preview": str(arguments.preview)}, f"Examples are in {arguments.preview}.")
    trained = train(
        arguments.data,
        options,
        store,
        reporter=build_report,
        test=arguments.test,
        say=say,
        scheduler=arguments.scheduler,
        started=started,
    )
    return Result(trained, str(trained))


def _count(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _setting(text: str) -> tuple[str, str]:
    """The value may hold an equals sign: `base=tree,max_depth=8`."""
    return _pair(*text.partition("="))


def _of_column(text: str) -> tuple[str, str]:
    """The column's name may hold one."""
    return _pair(*text.rpartition("="))


def _pair(key: str, sign: str, value: str) -> tuple[str, str]:
    if not sign:
        raise ArgumentTypeError(f"{key + value!r} needs an equals sign")
    return key, value
