from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from milliner.commands import Result, aligned
from milliner.terminal import say
from milliner_models.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from milliner_service.core.keys import Key


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("create", "list", "update", "revoke"))
    parser.add_argument("name", nargs="?", help="the key's name, such as ios-app")
    parser.add_argument(
        "--scope",
        action="append",
        choices=("predict", "explain", "feedback", "download", "metrics"),
        help="what the key may do; repeatable (default: predict)",
    )
    parser.add_argument(
        "--model", action="append", help="a model that it may use; repeatable (default: *, all)"
    )
    parser.add_argument(
        "--rate",
        type=int,
        metavar="N",
        help="requests a minute from each device (X-Device-Id); 0 is no limit (default: 1200)",
    )
    parser.add_argument(
        "--address-rate",
        type=int,
        metavar="N",
        help="requests a minute from all callers at one address (default: 100 times --rate)",
    )
    parser.add_argument(
        "--feedback-quota",
        type=int,
        metavar="N",
        help="rows of feedback a day from each device; 0 is no limit (default: 500)",
    )


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store
    from milliner_service.core import keys

    store, name, rights = Store(arguments.store), arguments.name, _rights(arguments)
    if arguments.action == "list":
        found = keys.read_keys(store) or []
        return Result({"keys": [_shown(key) for key in found]}, _table(found))
    if arguments.action == "create":
        key, secret = keys.create_key(store, name, **rights)
        say(f"{_table([key])}\nThis is the only time that the key is shown:")

        def take_back() -> None:
            keys.revoke_key(store, secret)
            raise Refused("The key could not be printed, so it has been revoked.")

        return Result({"key": secret, **_shown(key)}, secret, if_unseen=take_back)
    if name is None:
        raise InvalidInput(f"Name the key to {arguments.action}. `milliner keys list` shows them.")
    if arguments.action == "revoke":
        key = keys.revoke_key(store, name)
        return Result(_shown(key), f"The key {key.name} is revoked.")
    if not rights:
        raise InvalidInput(
            "Say what to change, with --scope, --model, --rate, --address-rate or --feedback-quota."
        )
    key = keys.update_key(store, name, **rights)
    return Result(_shown(key), _table([key]))


def _rights(arguments: Namespace) -> dict[str, Any]:
    rights: dict[str, Any] = {}
    if arguments.scope:
        rights["scopes"] = tuple(dict.fromkeys(arguments.scope))
    if arguments.model:
        rights["models"] = None if "*" in arguments.model else tuple(dict.fromkeys(arguments.model))
    for rate in ("rate", "address_rate", "feedback_quota"):
        if getattr(arguments, rate) is not None:
            rights[rate] = getattr(arguments, rate)
    return rights


def _shown(key: "Key") -> dict[str, object]:
    fields = ("name", "created", "scopes", "models", "rate", "feedback_quota")
    return {field: getattr(key, field) for field in fields} | {"address_rate": key.address_cap}


def _table(keys: list["Key"]) -> str:
    if not keys:
        return "The store has no keys. Make one with: milliner keys create NAME"
    rows = [
        (
            key.name,
            ", ".join(key.scopes),
            ", ".join(key.models or ["all"]),
            *(f"{rate:,} a minute" if rate else "no limit" for rate in (key.rate, key.address_cap)),
            key.created[:10],
        )
        for key in keys
    ]
    return aligned([("name", "scopes", "models", "a device", "an address", "created"), *rows])
