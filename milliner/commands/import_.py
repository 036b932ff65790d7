from argparse import ArgumentParser, Namespace

from milliner.commands import Result
from milliner.terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="FILE|FOLDER|hf:REPO[@REVISION]",
        help="an ONNX file, an XGBoost, LightGBM or Milliner model, a speech model or a backbone",
    )
    parser.add_argument("--name", required=True, help="the name to store it under")
    parser.add_argument("--no-promote", action="store_true", help="store it without making it live")
    parser.add_argument(
        "--categories",
        metavar="COL",
        nargs="+",
        action="extend",
        default=[],
        help="the columns of a LightGBM model that were pandas categories, if it cannot tell",
    )


def run(arguments: Namespace) -> Result:
    from milliner_models.importers.importing import import_model
    from milliner_models.store import Store

    notes: list[str] = []
    published = import_model(
        Store(arguments.store),
        arguments.name,
        arguments.source,
        promote=not arguments.no_promote,
        categories=arguments.categories,
        notes=notes,
    )
    for note in notes:
        say(note)
    return Result(published, str(published))
