from argparse import ArgumentParser, Namespace

from milliner.commands import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")
    parser.add_argument(
        "--keep",
        type=int,
        required=True,
        metavar="N",
        help="how many of the newest to keep; labelled versions and rollback targets stay too",
    )


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store, rollout

    store = Store(arguments.store)
    deleted = rollout.prune(store, arguments.name, arguments.keep)
    kept = store.versions(arguments.name)
    gone, left = (", ".join(map(str, versions)) or "nothing" for versions in (deleted, kept))
    return Result(
        {"name": arguments.name, "deleted": deleted, "kept": kept},
        f"Deleted: {gone}. Kept: {left}.",
    )
