"""Texts as the code points whose n-grams are hashed, which is also how an ONNX file takes them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.spec.arrays import Array

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_POINTS, _COUNTS = "code_points", "code_point_counts"


def code_points(texts: Iterable[str]) -> Array:
    """Those of each text in NFKC and lower case, then a 0, which no text that was read holds."""
    # One at a time, since ASCII alone takes the fast path of both.
    folded = [unicodedata.normalize("NFKC", text).lower() for text in texts]
    return np.frombuffer("\0".join([*folded, ""]).encode("utf-32-le"), np.int32)


def onnx_inputs(graph: Graph, columns: int) -> tuple[Value, Value]:
    """The code points of all the texts, row by row, and how many each text has."""
    points = graph.input(_POINTS, np.int32, [_POINTS])
    return points, graph.input(_COUNTS, np.int32, ["rows", columns])


def onnx_feed(texts: Array) -> dict[str, Array]:
    points = code_points(texts.flat)
    counts = np.diff(np.flatnonzero(points == 0), prepend=-1) - 1
    return {_POINTS: points[points != 0], _COUNTS: counts.astype(np.int32).reshape(texts.shape)}
