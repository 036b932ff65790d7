"""Gives the store an app's key and Prometheus's, and leaves each in FOLDER/NAME/key.

Each store has its own, kept beside that file, since the folder outlives a change of store. A key
that was made for a store is not made again, even if it has been revoked since.
"""

import os
import shutil
import sys
from pathlib import Path

from milliner_models.errors import MillinerError
from milliner_models.store import Store
from milliner_models.system.atomic_write import atomic_write
from milliner_service.core.keys import Key, create_key, digest, read_keys

_SCOPES = {"app": "predict", "metrics": "metrics"}


def provide(store: Store, keys: list[Key] | None, folder: Path) -> None:
    """`keys` are those that the store had at this start: None, if it has no file of them."""
    current, own = folder / "key", folder / f"key-{digest(store.location.encode())[:16]}"
    if current.exists() and not any(folder.glob("key-*")):
        # Release 0.2.0 did not note which store a key was for.
        shutil.copyfile(current, folder / "key-earlier" if keys is None else own)
    accepted = {key.sha256 for key in keys or ()}
    # A store that was copied from another accepts that one's key.
    working = (file for file in folder.glob("key-*") if digest(_secret_in(file)) in accepted)
    if file := next(working, None):
        _write(own, _secret_in(file))
    elif keys is None or not own.exists():
        current.unlink(missing_ok=True)
        _write(own, create_key(store, folder.name, scopes=(_SCOPES[folder.name],))[1].encode())
    _write(current, _secret_in(own))


def _secret_in(file: Path) -> bytes:
    return file.read_bytes().strip()


def _write(file: Path, secret: bytes) -> None:
    with atomic_write(file) as draft:
        draft.write_bytes(secret + b"\n")


def main(root: Path) -> None:
    os.umask(0o077)
    store = Store()
    keys = read_keys(store)
    for name in _SCOPES:
        try:
            provide(store, keys, root / name)
        except (MillinerError, OSError) as error:
            print(f"The {name} key was not made. {error}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except MillinerError as error:
        sys.exit(f"No key was made. {error}")
