from argparse import ArgumentParser, Namespace

from milliner.commands import Result
from milliner_models.errors import InvalidInput


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")
    parser.add_argument("version", type=int)
    parser.add_argument("--label", default="live", help="the label to move (default: live)")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--canary",
        type=float,
        metavar="PERCENT",
        help="give the version only this share of the label's requests; 0 ends a canary",
    )
    how.add_argument(
        "--shadow",
        action="store_true",
        help="run the version on live's requests, with spare capacity; no caller gets its answers",
    )
    how.add_argument("--end-shadow", action="store_true", help="stop doing that")
    parser.add_argument("--force", action="store_true", help="even if it would break callers")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store, rollout

    name, label = arguments.name, arguments.label
    if arguments.shadow or arguments.end_shadow:
        return _shadow(arguments)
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


def _shadow(arguments: Namespace) -> Result:
    from milliner_models.store import LIVE, Store, rollout

    store, name, version = Store(arguments.store), arguments.name, arguments.version
    if arguments.label != LIVE:
        raise InvalidInput("A shadow follows live, so it takes no --label.")
    if arguments.shadow:
        labels = rollout.set_shadow(store, name, version, force=arguments.force)
        text = f"{name} version {version} shadows live. To compare them: milliner monitor {name}"
    else:
        labels, text = rollout.end_shadow(store, name, version), f"{name} has no shadow."
    live = labels.labels.get(LIVE)
    return Result({"name": name, "label": LIVE, "version": live, "shadow": labels.shadow}, text)
