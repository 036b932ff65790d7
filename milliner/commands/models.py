from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from milliner.commands import Result, aligned
from milliner_models.errors import DamagedModel

if TYPE_CHECKING:
    from milliner_models.store import Labels, Store


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="list every version of this model")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store

    store = Store(arguments.store)
    if arguments.name:
        store.check_exists(arguments.name)
    names = [arguments.name] if arguments.name else filter(store.versions, store.names())
    models = [_described(store, name) for name in names]
    if not models:
        return Result({"models": []}, f"No models in {store.location}. Try: milliner demo")

    lines = [["NAME", "VERSION", "LABELS", "TASK", "CREATED", "SCORE"]]
    for model in models:
        for version in model["versions"]:
            if arguments.name or version["labels"] or version is model["versions"][-1]:
                lines.append(_line(model["name"], version))
    return Result({"models": models}, aligned(lines))


def _described(store: "Store", name: str) -> dict[str, Any]:
    labels = store.labels(name)
    return {
        "name": name,
        "live": labels.labels.get("live"),
        "labels": labels.labels,
        "canaries": labels.canaries,
        "shadow": labels.shadow,
        "versions": [_version(store, name, number, labels) for number in store.versions(name)],
    }


def _version(store: "Store", name: str, number: int, labels: "Labels") -> dict[str, Any]:
    from milliner_models.spec.schema import tag_of

    marks = [label for label, version in labels.labels.items() if version == number] + [
        f"{canary.percent:g}% of {label}"
        for label, canary in labels.canaries.items()
        if canary.version == number
    ]
    marks += ["shadow"] * (labels.shadow == number)
    entry = {"version": number, "labels": marks}
    try:
        manifest = store.manifest(name, number)
    except DamagedModel as error:
        return entry | {"error": str(error)}
    return entry | {
        "task": tag_of(manifest.output),
        "created": manifest.created,
        "rows": manifest.rows,
        "origin": manifest.origin,
    }


def _line(name: str, version: dict[str, Any]) -> list[str]:
    start = [name, str(version["version"]), ", ".join(version["labels"]) or "-"]
    if "error" in version:
        return [*start, "-", "-", version["error"]]
    metrics = version["origin"].get("test", {}).get("metrics", {})
    score = ", ".join(f"{key} {found['value']:.5g}" for key, found in metrics.items())
    return [*start, version["task"], version["created"][:16].replace("T", " "), score or "-"]
