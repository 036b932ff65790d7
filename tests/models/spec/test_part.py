"""A part beside the predictor reads any stage of it, in both engines."""

import msgspec
import numpy as np
import pytest

from milliner_models.errors import DamagedModel
from milliner_models.runtimes.described import model_of
from milliner_models.spec.description import Description
from milliner_models.spec.part import Source, StoredPart
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column, Regression, TableInput
from milliner_models.steps.combine import Chain
from milliner_models.steps.features import Select
from milliner_models.steps.inverse_links import SignedSquare
from milliner_models.steps.registry import part_types, read_description
from milliner_models.steps.text import Text

ROWS = np.array([[2.0], [-3.0]], np.float32)


class Shown(StoredPart, frozen=True, tag="shown"):
    """Its one feature, and then the score."""

    field = "interval"
    after: int
    inner: bool = False

    @property
    def source(self):
        return Source(self.after, self.inner)

    def check(self, features, scores):
        return (features[0] + scores[0],)

    def compile(self, threads):
        return lambda features, scores: np.hstack([features, scores], dtype=np.float64)

    def to_onnx(self, graph, features, scores):
        return graph.op("Concat", *(graph.cast(x, np.float64) for x in (features, scores)), axis=1)


part_types.cache_clear()


def described(*parts, coverage=0.9):
    return Description(
        input=TableInput((Column("x", "number"),)),
        output=Regression("y", 1.0, coverage=coverage),
        predictor=Chain([SignedSquare(), Chain([SignedSquare()])]),
        parts=parts,
    )


@pytest.mark.parametrize("engine", ["native", "onnx"])
@pytest.mark.parametrize(("after", "features"), [(0, [2, -3]), (1, [4, -9]), (2, [16, -81])])
def test_it_reads_what_the_first_steps_give(engine, after, features):
    outputs = model_of(described(Shown(after)), engine).run(ROWS)
    assert outputs.prediction.tolist() == [16, -81]
    assert outputs["interval"].T.tolist() == [features, [16, -81]]


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_it_reads_the_inner_features_of_a_step(engine):
    description = Description(
        input=TableInput((Column("x", "number"), Column("note", "text"))),
        output=Regression("y", 1.0, coverage=0.9),
        predictor=Chain([Text((1,), np.array([0]), np.array([5.0])), Select(np.int32([0]))]),
        parts=(Shown(1, inner=True),),
    )
    rows = with_texts(np.float32([[2, 1]]), np.array([["a"]], object))
    assert model_of(description, engine).run(rows)["interval"].tolist() == [[5, 2]]


def test_it_is_stored_and_a_model_without_one_is_written_as_before():
    (part,) = read_description(described(Shown(1)).to_json()).parts
    assert (type(part), part.source) == (Shown, Source(1))
    assert "parts" not in msgspec.json.decode(described(coverage=None).to_json())


@pytest.mark.parametrize(
    ("parts", "coverage", "problem"),
    [
        ((), 0.9, "announces"),
        ((Shown(0),), None, "announces"),
        ((Shown(3),), 0.9, "not there"),
        ((Shown(0, inner=True),), 0.9, "not there"),
        ((Shown(1, inner=True),), 0.9, "has none"),
    ],
)
def test_parts_that_do_not_fit_are_refused(parts, coverage, problem):
    with pytest.raises(DamagedModel, match=problem):
        described(*parts, coverage=coverage)
