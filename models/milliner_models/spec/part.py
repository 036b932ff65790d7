"""An optional part beside the predictor, which gives one more field of the result.

    X -> step 1 -> step 2 -> step 3 -> scores -> the task's own fields
                |                        |
                +------> part <----------+       `after` is 1

The predictor runs once, however many parts read from it. Where several parts give one field, it
is the greatest of their values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

from msgspec import Struct

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

PartFunction: TypeAlias = Callable[[Array, Array], Array]


class Source(NamedTuple):
    """What the predictor's first `after` steps give, or else the last one's inner features."""

    after: int
    inner: bool = False


class Part:
    """A function of some features and of the predictor's scores, alike in both engines."""

    __slots__ = ()

    # The name of the field that it gives, which result.py declares with `from_part`.
    field: ClassVar[str]

    @property
    def source(self) -> Source:
        """Where its features come from. After no step, they are the model's own input."""
        raise NotImplementedError

    def check(self, features: Shape, scores: Shape) -> Shape:
        """One row's shape in its field. It verifies all that its kernels rely on, like a step."""
        raise NotImplementedError

    def compile(self, threads: int) -> PartFunction:
        """From features and scores, which it leaves unchanged, to the field's values."""
        raise NotImplementedError

    def to_onnx(self, graph: Graph, features: Value, scores: Value) -> Value:
        raise NotImplementedError

    def steps(self) -> Sequence[Step]:
        """The steps directly inside it."""
        return ()


class StoredPart(Part, Struct, frozen=True, eq=False, forbid_unknown_fields=True, tag_field="part"):
    """Subclass this directly, with a `tag`, in a module or package of `steps/`."""


class Stage(NamedTuple):
    """Steps that run with no part reading between them."""

    steps: Sequence[Step]
    # How many of the predictor's steps have run once these have.
    after: int
    # Whether it is a single step, whose inner features a part reads.
    shows_inner: bool


def stages(predictor: Step, parts: Sequence[Part]) -> Iterator[Stage]:
    steps, sources = predictor.in_order(), {part.source for part in parts}
    starts = {source.after - source.inner for source in sources}
    cuts = sorted({0, len(steps), *starts, *(source.after for source in sources)})
    require(cuts[0] == 0 and cuts[-1] == len(steps), "a part reads a step that is not there")
    for start, end in pairwise(cuts):
        yield Stage(steps[start:end], end, Source(end, inner=True) in sources)
