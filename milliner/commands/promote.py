from argparse import ArgumentParser, Namespace

from milliner.commands import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")
    parser.add_argument("version", type=int)
    parser.add_argument("--label", default="live", help="the label to move (default: live)")
    parser.add_argument(
        "--canary",
        type=float,
        metavar="PERCENT",
        help="give the version only this share of the label's requests; 0 ends a canary",
    )
    parser.add_argument("--force", action="store_true", help="even if it would break callers")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store, rollout

    name, label = arguments.name, arguments.label
    labels = rollout.promote(
        Store(arguments.store),
        name,
        arguments.version,
        label=label,
        canary=arguments.canary,
        force=arguments.force,
    )
    version, canary = labels.labels[label], labels.canaries.get(label)
    share = f", and version {canary.version} takes {canary.percent:g}% of it" if canary else ""
    return Result(
        {"name": name, "label": label, "version": version, "canary": canary},
        f"{name} version {version} is {label}{share}.",
    )
