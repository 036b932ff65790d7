"""The contract that every part of a predictor keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

from milliner_models.errors import DamagedModel
from milliner_models.spec.arrays import Array, Shape

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

StepFunction: TypeAlias = Callable[[Array], Array]


class Step:
    """A function from `[rows, ...]` to `[rows, ...]` that both engines compute alike.

    A step on a table gives float64, so that whatever follows it sees the same float32 in both
    engines. A step on pictures or sound stays in float32.
    """

    __slots__ = ()

    @property
    def prefers_onnx(self) -> bool:
        """Whether onnxruntime is the faster engine for a model that holds this step."""
        return False

    @property
    def embeds_text(self) -> bool:
        """Whether it runs a sentence encoder, which takes milliseconds for each text."""
        return False

    @property
    def text_places(self) -> tuple[int, ...]:
        """The columns that it reads from the rows' block of texts. Only a first step has any."""
        return ()

    def check(self, shape: Shape) -> Shape:
        """One row's output shape for this input shape.

        Kernels index without bounds checks, so this verifies every index, dtype and shape that
        they rely on, and raises DamagedModel.
        """
        raise NotImplementedError

    def compile(self, threads: int) -> StepFunction:
        """The native function. It leaves its argument unchanged and is safe across threads."""
        raise NotImplementedError

    def compile_with(
        self, later: Sequence[Step], threads: int
    ) -> tuple[StepFunction, Sequence[Step]]:
        """One native function for this step and any `later` ones that it can fuse, and the rest."""
        return self.compile(threads), later

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        raise NotImplementedError

    def inner_shape(self, shape: Shape) -> Shape:
        """One row's shape in the features that it computes on the way, for a part to read."""
        raise DamagedModel("A part reads inner features from a step that has none.")

    def compile_with_inner(self, threads: int) -> Callable[[Array], tuple[Array, Array]]:
        """Like `compile`, but the function gives the inner features too."""
        raise NotImplementedError

    def to_onnx_with_inner(self, graph: Graph, x: Value) -> tuple[Value, Value]:
        raise NotImplementedError

    def in_order(self) -> Sequence[Step]:
        """Itself, or a chain's steps, with those of any inner chain in its place."""
        return [self]

    def parts(self) -> Sequence[Step]:
        """The steps directly inside this one."""
        return ()

    def thresholds(self) -> tuple[Array, Array] | None:
        """The features and the values at which the output jumps, where engines could differ."""
        return None

    def walk(self) -> Iterator[Step]:
        yield self
        for part in self.parts():
            yield from part.walk()


class StoredStep(Step, Struct, frozen=True, eq=False, forbid_unknown_fields=True, tag_field="step"):
    """Subclass this directly, with a `tag`, in a module or package of `steps/`.

    Loading any model imports all of those, so each imports its kernels only in `compile`.
    """


def compile_in_order(steps: Sequence[Step], threads: int) -> StepFunction:
    """One native function in which each step takes the output of the one before."""
    kernels = []
    while steps:
        kernel, steps = steps[0].compile_with(steps[1:], threads)
        kernels.append(kernel)
    if len(kernels) == 1:
        return kernels[0]

    def run(x: Array) -> Array:
        for kernel in kernels:
            x = kernel(x)
        return x

    return run
