"""Reading and adding versions. What may become live is decided in `rollout`."""

import contextlib
import os
import re
import secrets
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec

from milliner_models.engines.engine import EngineName
from milliner_models.errors import (
    DamagedModel,
    MillinerError,
    NotFound,
    Refused,
    StoreUnavailable,
    TooLarge,
    suggestion,
)
from milliner_models.spec.names import NAME, check_name
from milliner_models.spec.schema import AnyInput, AnyOutput, format_for
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store.backend import open_backend
from milliner_models.store.records import (
    KEYS_FILE,
    LABELS_FILE,
    LABELS_FORMAT,
    LIVE,
    MANIFEST_FORMAT,
    ROOT_FILE,
    ROOT_FORMAT,
    File,
    Labels,
    Manifest,
    Root,
    encode,
)
from milliner_models.store.updates import update

T = TypeVar("T")
# A file that states its version is made once the store has chosen that.
Content: TypeAlias = bytes | Callable[[int], bytes]

DEFAULT_LOCATION = "model-store"
# One ONNX file cannot hold more.
MAX_FILE_BYTES = 2**31 - 1

_VERSION = re.compile(r"[1-9][0-9]{0,17}")


class Store:
    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        given = os.fspath(location or os.environ.get("MILLINER_STORE") or DEFAULT_LOCATION)
        self.location = given if "://" in given else str(Path(given).expanduser().absolute())
        self.backend = open_backend(self.location)

    def root(self) -> Root:
        return _decode_root(self.backend.get(ROOT_FILE))

    def names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self.backend.folders("")))

    def check_exists(self, name: str) -> None:
        if not self.versions(name):
            hint = suggestion(name, set(self.names()) - {name})
            message = f"The store at {self.location} has no model called {name!r}.{hint}"
            raise NotFound(message, code="model_not_found")

    def versions(self, name: str) -> list[int]:
        """The published versions, oldest first."""
        pruned = set(self.labels(name).pruned)
        return [
            version
            for version in self.version_folders(name)
            if version not in pruned and self.manifest_text(name, version)
        ]

    def version_folders(self, name: str) -> list[int]:
        """Every version with a folder, whether or not it was written to the end."""
        return sorted(map(int, filter(_VERSION.fullmatch, self.backend.folders(check_name(name)))))

    def labels(self, name: str) -> Labels:
        return self._decode_labels(name, self.backend.get(_labels_key(name)))

    def live(self, name: str) -> Manifest | None:
        version = self.labels(name).labels.get(LIVE)
        return None if version is None else self.manifest(name, version)

    def manifest(self, name: str, version: int | str | None = None) -> Manifest:
        """The manifest of a version given by number or by label; `live` by default."""
        number = self._resolve(name, LIVE if version is None else str(version))
        text = self.manifest_text(name, number)
        if text is None:
            raise self._not_found(name, f"version {number}", "version_not_found")
        what = f"The manifest of {name} version {number}"
        manifest = decode_versioned(text, Manifest, MANIFEST_FORMAT, what)
        # The folder names a version, so a copied or renamed one reads its own files.
        return msgspec.structs.replace(manifest, name=name, version=number)

    def manifest_text(self, name: str, version: int) -> bytes | None:
        return self.backend.get(f"{check_name(name)}/{version}/manifest.json")

    def read(self, manifest: Manifest, file: str) -> bytes:
        """One of a version's files, verified against its checksum."""
        where = f"{manifest.name} version {manifest.version}"
        if file not in manifest.files:
            raise NotFound(f"{where} has no {file}.", code="file_not_found")
        content = self.backend.get(f"{manifest.name}/{manifest.version}/{check_name(file, 'file')}")
        if content is None or File.of(content) != manifest.files[file]:
            fault = "is missing" if content is None else "does not match its checksum"
            raise DamagedModel(f"{file} of {where} {fault}.")
        return content

    def add(
        self,
        name: str,
        files: Mapping[str, Content],
        *,
        runtime: Literal["described", "speech", "onnx"],
        input: AnyInput,
        output: AnyOutput,
        engine: EngineName | None = None,
        starts_on_onnx: bool = False,
        rows: int | None = None,
        origin: Mapping[str, Any] | None = None,
    ) -> Manifest:
        """Store a new version, with no label."""
        for file, content in files.items():
            if isinstance(content, bytes) and len(content) > MAX_FILE_BYTES:
                raise TooLarge(f"{file} has {len(content):,} bytes; the limit is 2 GiB.")

        def claim(labels: Labels) -> int:
            labels.last_version = max([labels.last_version, *self.version_folders(name)]) + 1
            return labels.last_version

        version = self.change_labels(name, claim, repeatable=True)
        made = {file: each(version) if callable(each) else each for file, each in files.items()}
        manifest = Manifest(
            format=format_for(input),
            name=name,
            version=version,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            runtime=runtime,
            engine=engine,
            starts_on_onnx=starts_on_onnx,
            input=input,
            output=output,
            files={check_name(file, "file"): File.of(made[file]) for file in made},
            rows=rows,
            origin=dict(origin or {}),
        )
        self._write(manifest, made)
        return manifest

    def change_labels(
        self, name: str, change: Callable[[Labels], T], *, repeatable: bool = False
    ) -> T:
        """Let `change` edit the labels, as `update` does."""
        key, decode = _labels_key(name), partial(self._decode_labels, name)
        result = update(self.backend, key, decode, change, repeatable=repeatable)
        self.announce()
        return result

    def announce(self) -> None:
        """Rewrite the root file, which servers watch. Failing that, they see a change later."""

        def change(root: Root) -> None:
            root.id = root.id or secrets.token_hex(8)
            root.has_had_keys = root.has_had_keys or self.backend.get(KEYS_FILE) is not None
            root.changes += 1

        with contextlib.suppress(MillinerError):
            update(self.backend, ROOT_FILE, _decode_root, change, repeatable=True)

    def _write(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        name, folder = manifest.name, f"{manifest.name}/{manifest.version}"
        try:
            with self.backend.writing(folder):
                for file, content in {**files, "manifest.json": encode(manifest)}.items():
                    if not self.backend.replace(f"{folder}/{file}", content, None):
                        raise Refused(f"Something else wrote to {folder} in the store; try again.")
            # `prune` takes a writer that has stalled for long to be dead.
            pruned = manifest.version in self.labels(name).pruned
            if pruned or files.keys() - self.backend.files(folder).keys():
                raise StoreUnavailable(
                    f"{folder} was pruned while it was being written; try again."
                )
        except StoreUnavailable:
            # Gives a full disk its space back.
            with contextlib.suppress(StoreUnavailable):
                self.backend.delete_folder(folder)
            raise

    def _decode_labels(self, name: str, text: bytes | None) -> Labels:
        if text is not None:
            return decode_versioned(text, Labels, LABELS_FORMAT, _labels_key(name))
        # A writer makes the file before the first version, so versions without it mean a loss.
        lost = any(self.manifest_text(name, version) for version in self.version_folders(name))
        # Release 0.2.0 knows nothing of `lost`, but holds new versions after a rollback.
        return Labels(lost=lost, rolled_back=lost)

    def _resolve(self, name: str, version: str) -> int:
        if re.fullmatch(r"[0-9]{1,18}", version):
            return int(version)
        labels = self.labels(name)
        if (number := labels.labels.get(version)) is None:
            if labels.lost:
                raise NotFound(lost_labels(name), code="label_not_found")
            raise self._not_found(name, f"version labelled {version!r}", "label_not_found")
        return number

    def _not_found(self, name: str, what: str, code: str) -> NotFound:
        self.check_exists(name)
        listed = ", ".join(map(str, self.versions(name)[-10:]))
        return NotFound(f"{name} has no {what}. Its versions: {listed}.", code=code)


def lost_labels(name: str) -> str:
    return (
        f"The store has lost {_labels_key(name)}, which says what is live. Restore the file, or "
        f"choose a version with `milliner promote {name} VERSION`."
    )


def _labels_key(name: str) -> str:
    return f"{check_name(name)}/{LABELS_FILE}"


def _decode_root(text: bytes | None) -> Root:
    try:
        return Root() if text is None else decode_versioned(text, Root, ROOT_FORMAT, ROOT_FILE)
    except DamagedModel as error:
        if error.code == "newer_format":
            raise
        # Nothing in it is worth an outage, and a doubt about keys must open no server.
        return Root(has_had_keys=True)
