"""Store versions that cost nothing to make: the store does not look inside their files."""

from milliner_models.spec.schema import Classification, Column, TableInput
from milliner_models.store.rollout import release

SIZE = Column("size", "number")
COLOUR = Column("colour", "category", categories=("red", "blue"))


def add(store, name="m", columns=(SIZE, COLOUR), classes=("a", "b"), rows=100, content=b"weights"):
    return store.add(
        name,
        {"model.json": content, "model.onnx": content},
        runtime="described",
        input=TableInput(tuple(columns)),
        output=Classification("label", classes),
        rows=rows,
    )


def publish(store, promote=True, **changes):
    return release(store, add(store, **changes), promote=promote)
