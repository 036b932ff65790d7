from argparse import ArgumentParser, Namespace

from milliner.commands import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import LIVE, Store, rollout

    version = rollout.rollback(Store(arguments.store), arguments.name).labels[LIVE]
    return Result(
        {"name": arguments.name, "label": LIVE, "version": version},
        f"{arguments.name} version {version} is live. New versions are held until you promote one.",
    )
