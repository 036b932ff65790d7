"""`milliner run`: trains and imports the models of a TOML file, unattended."""

import contextlib
import fcntl
import hashlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from milliner_models.errors import InvalidInput, Refused, explained
from milliner_models.importers.source import HUB_PREFIX
from milliner_models.spec.names import check_name
from milliner_models.store import Manifest, Store
from milliner_models.store.rollout import Published
from milliner_training.core.progress import Say
from milliner_training.pipeline.corrections.joining import feedback_digest
from milliner_training.pipeline.planning import files_named_in
from milliner_training.pipeline.provenance import content_hash
from milliner_training.pipeline.recipe import checked_request, options_for
from milliner_training.pipeline.train import Reporter, train


class EntryOutcome(msgspec.Struct, frozen=True):
    """`stored` is a version that the job itself asked not to promote."""

    name: str
    status: Literal["live", "stored", "unchanged", "held", "failed"]
    version: int | None = None
    reasons: list[str] = []

    @property
    def needs_attention(self) -> bool:
        return self.status in ("held", "failed")


class _Training(msgspec.Struct, frozen=True, omit_defaults=True):
    source: str
    # As they are given. The rest are inherited when the entry runs.
    options: dict[str, Any]
    test: str | None = None

    @property
    def name(self) -> str:
        return str(self.options["name"])

    @property
    def promote(self) -> bool:
        return bool(self.options.get("promote", True))


class _Import(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    name: str
    promote: bool = True


class _JobFile(msgspec.Struct, forbid_unknown_fields=True):
    defaults: dict[str, Any] = {}
    imports: list[_Import] = msgspec.field(default=[], name="import")
    trainings: list[dict[str, Any]] = msgspec.field(default=[], name="train")


def run_job(
    path: Path, store: Store, reporter: Reporter, say: Say, scheduler: str | None = None
) -> list[EntryOutcome]:
    """Imports come first, since a training may start from one."""
    imports, trainings = read_job(path)
    with _job_lock(path, store):
        outcomes = [_run(entry, store.location, reporter, say) for entry in imports]
        if scheduler is None:
            return outcomes + [_run(entry, store.location, reporter, say) for entry in trainings]
        return outcomes + _run_on_cluster(trainings, store, reporter, scheduler)


def read_job(path: Path) -> tuple[list[_Import], list[_Training]]:
    """The whole file is checked before anything runs. Paths in it are relative to it."""

    def resolved(source: str) -> str:
        on_hub = source.startswith(HUB_PREFIX)
        return source if on_hub else str(path.absolute().parent / Path(source).expanduser())

    try:
        job = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _JobFile)
        imports = [_Import(resolved(i.source), check_name(i.name), i.promote) for i in job.imports]
        trainings = []
        for number, entry in enumerate(job.trainings, start=1):
            options = job.defaults | entry
            if not isinstance(data := options.pop("data", None), str) or "name" not in options:
                raise InvalidInput(f"[[train]] number {number} needs a `name` and a `data` path.")
            if not isinstance(test := options.pop("test", None), str | None):
                raise InvalidInput(f"In [[train]] number {number}, `test` must be a path.")
            if isinstance(start := options.get("start_from"), str):
                # An encoder's folder is a path too, but a data folder may have a model's name.
                is_encoder = Path(resolved(start), "config.json").is_file()
                if is_encoder or start.endswith((".json", ".onnx")):
                    options["start_from"] = resolved(start)
            if isinstance(journal := options.get("journal"), str) and "://" not in journal:
                options["journal"] = resolved(journal)
            given = checked_request(options)
            trainings.append(_Training(resolved(data), given, test and resolved(test)))
    except ValueError as error:
        raise InvalidInput(f"{path} is not a valid job: {str(error).rstrip('.')}.") from error

    names = [entry.name for entry in imports] + [entry.name for entry in trainings]
    if not names:
        raise InvalidInput(f"{path} has no [[train]] or [[import]] section.")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InvalidInput(f"{path} names the model {repeated[0]!r} more than once.")
    return imports, trainings


@contextlib.contextmanager
def _job_lock(job: Path, store: Store) -> Iterator[None]:
    """The lock is in the store's folder, which containers share; for S3 it is on the job file."""
    path = job
    if "://" not in store.location:
        path = Path(store.location, f".{job.name}.lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    with path.open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"Another run of {job.name} holds its lock.", code="locked") from None
        yield


def _run(
    entry: _Import | _Training, location: str, reporter: Reporter, say: Say | None
) -> EntryOutcome:
    try:
        store = Store(location)
        fingerprint = _fingerprint(entry, store)
        last = _last_from_a_job(store, entry.name)
        # With nothing live, the run that made that version died before it could promote it.
        finished = not entry.promote or store.live(entry.name)
        if last and last.origin["job"] == fingerprint and finished:
            return EntryOutcome(entry.name, "unchanged", last.version)
        if say:
            say(f"\n== {entry.name}")
        published = _publish(entry, store, {"job": fingerprint}, reporter, say)
    except Exception as error:  # one model's failure must not stop the rest
        return EntryOutcome(entry.name, "failed", reasons=[str(explained(error))])
    if say:
        say(str(published))
    if published.promoted:
        return EntryOutcome(entry.name, "live", published.version)
    status: Literal["held", "stored"] = "held" if entry.promote else "stored"
    return EntryOutcome(entry.name, status, published.version, published.reasons)


def _publish(
    entry: _Import | _Training,
    store: Store,
    origin: dict[str, str],
    reporter: Reporter,
    say: Say | None,
) -> Published:
    if isinstance(entry, _Training):
        options = options_for(entry.source, entry.options, store, say)
        return train(
            entry.source, options, store, reporter=reporter, test=entry.test, say=say, origin=origin
        )
    from milliner_models.importers.importing import import_model

    return import_model(store, entry.name, entry.source, promote=entry.promote, origin=origin)


def _run_on_cluster(
    trainings: list[_Training], store: Store, reporter: Reporter, scheduler: str
) -> list[EntryOutcome]:
    from milliner_training.core.cluster import workers

    with workers(scheduler, 1) as pool:
        futures = [pool.submit(_run, entry, store.location, reporter, None) for entry in trainings]
        return [
            EntryOutcome(entry.name, "failed", reasons=[f"The cluster lost it: {error!r}"])
            if (error := future.exception())
            else future.result()
            for entry, future in zip(trainings, futures, strict=True)
        ]


def _fingerprint(entry: _Import | _Training, store: Store) -> str:
    """A hash of the entry and its data, but not the path, so moving the data changes nothing."""
    on_hub = entry.source.startswith(HUB_PREFIX)
    content = entry.source if on_hub else content_hash(Path(entry.source))
    hashed = msgspec.structs.replace(entry, source=content)
    if isinstance(hashed, _Training) and hashed.test:
        hashed = msgspec.structs.replace(hashed, test=content_hash(Path(hashed.test)))
    digest = hashlib.sha256(msgspec.json.encode(hashed, order="sorted"))
    if isinstance(entry, _Training):
        options = options_for(entry.source, entry.options, store, None)
        for file in files_named_in(entry.source, entry.test, options, store):
            digest.update(content_hash(Path(file)).encode())
        if corrections := feedback_digest(options, store):
            digest.update(msgspec.json.encode(corrections))
    return digest.hexdigest()


def _last_from_a_job(store: Store, name: str) -> Manifest | None:
    manifests = (store.manifest(name, version) for version in reversed(store.versions(name)))
    return next((manifest for manifest in manifests if "job" in manifest.origin), None)
