"""A described model that is ready to answer."""

from itertools import compress
from typing import Any

from milliner_models.batch import Outputs
from milliner_models.description import Description
from milliner_models.engines import Engine, EngineName, faster_engine, native_engine, onnx_engine
from milliner_models.errors import InvalidInput, require
from milliner_models.schema import Classification, Multilabel, Output, tag_of
from milliner_models.store import Manifest, Store


class Model:
    """`run` takes a `Batch`'s values. Only what the engine needs stays in memory."""

    def __init__(
        self,
        description: Description,
        engine: EngineName | None = None,
        threads: int = 1,
        onnx_model: bytes | None = None,
    ) -> None:
        self.input, self.output = description.input, description.output
        self.engine = engine or faster_engine(description)
        self.run: Engine
        if self.engine == "native":
            self.run = native_engine(description, threads)
        else:
            onnx_model = onnx_model or _exported(description)
            self.run = onnx_engine(onnx_model, self.input, self.output, threads)


def load_description(store: Store, manifest: Manifest) -> Description:
    if manifest.runtime != "described":
        raise InvalidInput(
            f"{manifest.name} is an imported {manifest.runtime} model that takes "
            f"{tag_of(manifest.input)} input; this needs one with a model.json."
        )
    description = Description.from_json(store.read(manifest, "model.json"))
    same = (description.input, description.output) == (manifest.input, manifest.output)
    require(same, "its manifest and its model.json describe different schemas")
    return description


def load_model(
    store: Store, manifest: Manifest, engine: EngineName | None = None, threads: int = 1
) -> Model:
    description = load_description(store, manifest)
    engine = engine or faster_engine(description)
    onnx_model = store.read(manifest, "model.onnx") if engine == "onnx" else None
    return Model(description, engine, threads, onnx_model)


def plain_predictions(outputs: Outputs, output: Output) -> list[Any]:
    """The predictions as a reply gives them: labels, lists of labels, or numbers."""
    values: list[Any] = outputs.prediction.tolist()
    if isinstance(output, Classification):
        classes = output.classes
        return [classes[number] for number in values]
    if isinstance(output, Multilabel):
        return [list(compress(output.classes, row)) for row in values]
    return values


def _exported(description: Description) -> bytes:
    # The onnx package is large, and a server, which has the stored file, never needs it.
    from milliner_models.export import to_onnx

    return to_onnx(description)
