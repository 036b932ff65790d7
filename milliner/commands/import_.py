from argparse import ArgumentParser, Namespace

from milliner.commands import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="FILE|FOLDER|hf:REPO",
        help="an ONNX file, an XGBoost or Milliner JSON model, or a speech model or backbone",
    )
    parser.add_argument("--name", required=True, help="the name to store it under")
    parser.add_argument("--no-promote", action="store_true", help="store it without making it live")


def run(arguments: Namespace) -> Result:
    from milliner_models.importers.importing import import_model
    from milliner_models.store import Store

    published = import_model(
        Store(arguments.store), arguments.name, arguments.source, promote=not arguments.no_promote
    )
    return Result(published, str(published))
