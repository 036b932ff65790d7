"""Finding the sentence encoder for a table's text."""

from pathlib import Path

from milliner_models.errors import DamagedModel, InvalidInput, MillinerError, NotFound
from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import HUB_PREFIX, ModelSource
from milliner_models.jit import clock
from milliner_models.runtimes.described import load_description
from milliner_models.spec.schema import TableInput
from milliner_models.spec.step import Step
from milliner_models.steps.registry import read_description
from milliner_models.steps.sentence_encoder import SentenceEncoder, encoder_in
from milliner_models.store import Store
from milliner_training.core.examples import Dataset
from milliner_training.core.options import NO_ENCODER, Options
from milliner_training.learners.text.caching_encoder import CachingEncoder

DEFAULT_ENCODER = "all-MiniLM-L6-v2"

# Who publishes a model whose name starts so. Any other is sentence-transformers' own.
_OWNERS = {"e5-": "intfloat", "multilingual-e5-": "intfloat", "bge-": "BAAI"}


def encoder_for(
    dataset: Dataset, options: Options, store: Store, notes: list[str]
) -> CachingEncoder | None:
    """The one that `--from` names, or else the default for a search to try, if it can be had."""
    name = options.start_from
    if name == NO_ENCODER or (name is None and options.model != "auto"):
        return None
    if not _has_text(dataset):
        if name is None or _is_version_of(options.name, name):
            return None
        raise InvalidInput(
            "--from applies only to a folder of pictures or recordings, or a table with a column "
            "of text. --type COL=text makes a column one."
        )
    # Like compiling, downloading and converting are done once, and are no part of the budget.
    with clock.paused():
        if name is not None:
            return CachingEncoder.of(_named(name, store))
        try:
            return CachingEncoder.of(read_encoder(_on_hub(DEFAULT_ENCODER)))
        except MillinerError as error:
            notes.append(f"Text is learned from n-grams alone, with no sentence encoder. {error}")
            return None


def unused_encoder_notes(dataset: Dataset, options: Options, predictor: Step) -> list[str]:
    """If the encoder that was named, or that live has, is not in the model."""
    if options.start_from in (None, NO_ENCODER) or not _has_text(dataset) or encoder_in(predictor):
        return []
    return [f"This version is stored without the sentence encoder of {options.start_from}."]


def _has_text(dataset: Dataset) -> bool:
    return isinstance(dataset.input, TableInput) and bool(dataset.input.text_places)


def _is_version_of(model: str, name: str) -> bool:
    """As a retrain names live's encoder, which it does not need once the text is dropped."""
    return name.startswith(f"{model}:")


def _named(name: str, store: Store) -> SentenceEncoder:
    """`name` is a folder, a model.json, NAME[:VERSION] in the store, or a model on the hub."""
    path = Path(name).expanduser()
    if name.startswith(HUB_PREFIX):
        return read_encoder(ModelSource(name))
    if path.is_dir():
        return read_encoder(ModelSource(path))
    if path.is_file():
        if path.suffix != ".json":
            raise InvalidInput(f"--from takes an encoder's folder or a model.json, not {name}.")
        return _taken_from(read_description(path.read_bytes()).predictor, name)
    if name.startswith((".", "/", "~")) or name.endswith((".json", "/")) or not name:
        raise NotFound(f"There is no folder or file {name!r} for --from.")
    if ":" in name or name in store.names():
        return _stored(name, store)
    return read_encoder(_on_hub(name))


def _stored(name: str, store: Store) -> SentenceEncoder:
    model, _, version = name.partition(":")
    manifest = store.manifest(model, version or None)
    try:
        return _taken_from(load_description(store, manifest).predictor, name)
    except DamagedModel:
        # A damaged version must not stop the training that replaces it.
        if not (revision := manifest.origin.get("revision")) or "encoder" not in manifest.origin:
            raise
        return read_encoder(ModelSource(f"{manifest.origin['encoder']}@{revision}"))


def _taken_from(predictor: Step, name: str) -> SentenceEncoder:
    if (encoder := encoder_in(predictor)) is None:
        raise InvalidInput(f"{name} has no sentence encoder for --from to take.")
    return encoder


def _on_hub(name: str) -> ModelSource:
    if "/" not in name:
        owners = (owner for start, owner in _OWNERS.items() if name.startswith(start))
        name = f"{next(owners, 'sentence-transformers')}/{name}"
    return ModelSource(HUB_PREFIX + name)
