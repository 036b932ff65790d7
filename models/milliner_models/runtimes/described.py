"""A described model that is ready to answer."""

from itertools import compress
from typing import Any, NamedTuple

from milliner_models.engines.engine import (
    Engine,
    EngineName,
    faster_engine,
    native_engine,
    onnx_engine,
)
from milliner_models.errors import InvalidInput, require
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Input, Multilabel, Output, tag_of
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store


class Model(NamedTuple):
    """`run` takes a `Batch`'s values. Only what the engine needs stays in memory."""

    input: Input
    output: Output
    run: Engine


def model_of(description: Description, engine: EngineName | None = None, threads: int = 1) -> Model:
    source, output = description.input, description.output
    if (engine or faster_engine(description)) == "native":
        return Model(source, output, native_engine(description, threads))
    # The onnx package is large, and a server, which has the stored file, never needs it.
    from milliner_models.engines.onnx.export import to_onnx

    return Model(source, output, onnx_engine(to_onnx(description), source, output, threads))


def load_model(
    store: Store, manifest: Manifest, engine: EngineName | None = None, threads: int = 1
) -> Model:
    source, output = _schema_of(manifest)
    if (engine or manifest.engine) != "onnx":
        description = load_description(store, manifest)
        if (engine or faster_engine(description)) == "native":
            return model_of(description, "native", threads)
    exported = store.read(manifest, "model.onnx")
    return Model(source, output, onnx_engine(exported, source, output, threads))


def load_description(store: Store, manifest: Manifest) -> Description:
    schema = _schema_of(manifest)
    description = read_description(store.read(manifest, "model.json"))
    same = (description.input, description.output) == schema
    require(same, "its manifest and its model.json describe different schemas")
    return description


def _schema_of(manifest: Manifest) -> tuple[Input, Output]:
    source, output = manifest.input, manifest.output
    if not (isinstance(source, Input) and isinstance(output, Output)):
        raise InvalidInput(
            f"{manifest.name} is an imported {manifest.runtime} model that takes "
            f"{tag_of(source)} input; this needs one with a model.json."
        )
    return source, output


def plain_predictions(outputs: Outputs, output: Output) -> list[Any]:
    """The predictions as a reply gives them: labels, lists of labels, or numbers."""
    values: list[Any] = outputs.prediction.tolist()
    if isinstance(output, Classification):
        classes = output.classes
        return [classes[number] for number in values]
    if isinstance(output, Multilabel):
        return [list(compress(output.classes, row)) for row in values]
    return values
