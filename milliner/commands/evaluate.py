from argparse import ArgumentParser, Namespace

from milliner.commands import Result, add_model_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "data",
        help="a table with the target column, which may name files; a folder with a sub-folder "
        "per class; or for speech a folder of recordings with a transcripts.tsv",
    )
    parser.add_argument("--target", metavar="COL", help="the answers, for an imported model")
    parser.add_argument("--encoding", help="if not UTF-8, UTF-16 or Windows-1252")


def run(arguments: Namespace) -> Result:
    from milliner.api import evaluate

    evaluation = evaluate(
        arguments.name,
        arguments.data,
        version=arguments.version,
        store=arguments.store,
        encoding=arguments.encoding,
        target=arguments.target,
    )
    return Result(evaluation, str(evaluation))
