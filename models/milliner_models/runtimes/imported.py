"""An ONNX file made elsewhere, which takes and gives named tensors."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from milliner_models.columns.cells import is_array
from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.inputs.forms import as_examples
from milliner_models.inputs.frames.adapter import Frame, as_frame
from milliner_models.inputs.input_names import InputNames
from milliner_models.runtimes.runtime import Runtime
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import Notice, Predictions
from milliner_models.spec.schema import TensorOutputs, Tensors
from milliner_models.spec.tensors import as_tensor, bad_tensor
from milliner_models.store import Manifest, Store
from milliner_models.system.memory import reserve, reserved

# scikit-learn's classifiers give their probabilities as a map for each row.
OutputValue: TypeAlias = Array | list[dict[Any, float]]

# The graph is not read, so its memory is a guess: so many copies of what it takes and gives.
_INNER_COPIES = 4
# An output's value as a Python object in a list, and what more it takes in a map.
_OBJECT_BYTES, _ENTRY_BYTES = 48, 160
_FEW_ROWS = 64
# After a run that needs more, onnxruntime is told to give its memory back.
_KEPT_BYTES = 32 << 20
_VALUES_AT_ONCE = 1 << 15

_NODE = re.compile(r"while running (\w+) node")
_NOISE = re.compile(
    r"""\[ONNXRuntimeError\]\ :\ \d+\ :\ \w+\ :
    # A file and line, then the function, then perhaps the condition that failed.
    | \S+\.(?:cc|cpp|h):\d+\ (?:.*?\ was\ false\.
                                |.*?::\S*\(.*?\)(?:\ const)?(?:\ \[with\ .*?\])?|\w+)
    """,
    re.VERBOSE,
)


class Instances(NamedTuple):
    """Rows, each of which is a value of the one input or maps input names to values."""

    rows: Any
    warnings: Sequence[Notice] = ()


class NamedTensors(NamedTuple):
    """Whole tensors, as `ImportedModel.run` takes them."""

    tensors: Any
    warnings: Sequence[Notice] = ()


class ImportedModel(Runtime[Instances | NamedTensors]):
    input: Tensors
    output: TensorOutputs

    def __init__(self, store: Store, manifest: Manifest, threads: int) -> None:
        source, output = manifest.input, manifest.output
        if not (isinstance(source, Tensors) and isinstance(output, TensorOutputs)):
            raise DamagedModel(f"The manifest of {manifest.name} lists no tensors.")
        super().__init__(manifest.name, manifest.version, source, output)
        self._inputs = {tensor.name: tensor for tensor in source.tensors}
        self._names = InputNames(source)
        file = store.read(manifest, "model.onnx")
        self._session = open_session(file, threads)
        # A square layer with all the file's weights would be this wide.
        self._inner_width, self._last_inner = math.isqrt(len(file) // 4), 0
        self._output_names = [output.name for output in self._session.get_outputs()]

    def infer(self, examples: Instances | NamedTensors) -> Outputs:
        """Instances get a prediction each, and tensors get the file's own outputs."""
        if isinstance(examples, NamedTensors):
            return Outputs(self.run(examples.tensors))
        return Outputs(prediction=np.fromiter(self._row_answers(examples.rows), object))

    def run(self, inputs: Any, *, as_objects: bool = False) -> dict[str, OutputValue]:
        """`inputs` maps names to arrays or nested lists; for a model with one, it may be that."""
        named = self._named(inputs)
        feed = {name: self._checked(name, named[name]) for name in self._inputs}
        given, (rows, values, entries) = sum(t.nbytes for t in feed.values()), self._sizes(feed)
        size = values * (_OBJECT_BYTES if as_objects else 8) + entries * _ENTRY_BYTES
        reserve(size, "the model's outputs")
        inner = _INNER_COPIES * (given + 4 * values) + 8 * rows * self._inner_width
        # The outputs lie in onnxruntime's memory, so only the next run can give theirs back.
        options = _shrinking() if max(inner, self._last_inner) > _KEPT_BYTES else None
        self._last_inner = inner
        with reserved(inner, "the model's own work"):
            try:
                outputs = self._session.run(None, feed, options)
            except Exception as error:  # onnxruntime's errors share no narrower base class
                message = f"The model cannot take these inputs: {_cause(error)}."
                raise InvalidInput(message, code="invalid_tensor") from error
        return dict(zip(self._output_names, outputs, strict=True))

    def predict(self, rows: Any) -> Predictions:
        """By row: each is a value of the one input, or maps inputs or columns to values."""
        return self._predictions(Instances(as_examples(rows)))

    def _sizes(self, feed: Mapping[str, Array]) -> tuple[int, int, int]:
        """The rows; the values that the outputs will have; and how many of those are in maps."""
        rows = max((len(tensor) for tensor in feed.values() if tensor.ndim), default=1)
        # The outputs' shapes need not say, so the first of many rows is tried by itself.
        if rows > _FEW_ROWS:
            first = {name: t[:1] if t.shape[:1] == (rows,) else t for name, t in feed.items()}
            with contextlib.suppress(Exception):
                outputs = self._session.run(None, first)
                entries = rows * sum(len(o[0]) for o in outputs if isinstance(o, list))
                values = rows * sum(o.size for o in outputs if not isinstance(o, list))
                return rows, values + entries, entries
        shapes = (tensor.shape for tensor in self.output.tensors)
        return rows, sum(abs(math.prod(s)) * (rows if -1 in s else 1) for s in shapes), 0

    def _row_answers(self, rows: Any) -> list[Any]:
        if not len(rows):
            return []
        if frame := as_frame(rows):
            inputs = self._from_frame(frame)
        elif not is_array(rows) and any(isinstance(row, Mapping) for row in rows):
            named = self._from_rows(rows)
            inputs = {name: [row[name] for row in named] for name in self._inputs}
        else:
            inputs = rows
        return self._answers(self._named(inputs), len(rows))

    def _from_frame(self, frame: Frame) -> Any:
        names = frame.names
        if not frame.has_names or self._names.counts_by_order(names):
            return frame.native.to_numpy()
        places = self._names.places(names, "The frame")
        return {
            name: frame.select([places[column] for column in tensor.columns]).to_numpy()
            if tensor.columns
            else frame.native[names[places[name]]].to_numpy()
            for name, tensor in self._inputs.items()
        }

    def _from_rows(self, rows: Sequence[Any]) -> list[Mapping[str, Any]]:
        """A row that does not name the inputs themselves must name their columns."""
        named, by_keys = [], {}
        for number, row in enumerate(rows):
            if not isinstance(row, Mapping) or self._inputs.keys() <= row.keys():
                named.append(self._named(row, number))
                continue
            if (keys := tuple(row)) not in by_keys:
                by_keys[keys] = self._names.places(keys, f"Row {number}", number)
            cells = {column: row[keys[place]] for column, place in by_keys[keys].items()}
            named.append(
                {
                    name: [*map(cells.get, tensor.columns)] if tensor.columns else cells[name]
                    for name, tensor in self._inputs.items()
                }
            )
        return named

    def _answers(self, inputs: Mapping[str, Any], rows: int) -> list[Any]:
        # Exporters fix the number of rows at their example's, which is usually one.
        step = 1 if all(tensor.shape[:1] == (1,) for tensor in self._inputs.values()) else rows
        parts = ({n: inputs[n][at : at + step] for n in inputs} for at in range(0, rows, step))
        return [
            answer for part in parts for answer in _by_row(self.run(part, as_objects=True), step)
        ]

    def _named(self, inputs: Any, row: int | None = None) -> Mapping[str, Any]:
        alone = dict.fromkeys(self._inputs, inputs) if len(self._inputs) == 1 else {}
        named: Mapping[str, Any] = inputs if isinstance(inputs, Mapping) else alone
        for name in self._inputs:
            if name not in named:
                raise InvalidInput(
                    f"{'The request' if row is None else f'Row {row}'} has no input {name!r}. "
                    f"The model takes {', '.join(self._inputs)}.",
                    code="missing_field",
                    row=row,
                    field=name,
                )
        return named

    def _checked(self, name: str, values: Any) -> Array:
        declared = self._inputs[name]
        tensor = as_tensor(values, declared.datatype, name)
        is_a_column = len(declared.shape) == 2 and declared.shape[1] == 1
        tensor = tensor[:, None] if is_a_column and tensor.ndim == 1 else tensor
        sizes = zip(declared.shape, tensor.shape, strict=False)
        # A file lists no axes both for a scalar and for a tensor of any shape.
        if declared.shape and (
            tensor.ndim != len(declared.shape) or any(size not in (-1, got) for size, got in sizes)
        ):
            wanted = ", ".join("any" if size < 0 else str(size) for size in declared.shape)
            raise bad_tensor(name, f"has the shape {[*tensor.shape]}, where [{wanted}] is needed")
        return tensor


def _shrinking() -> Any:
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return options


def _cause(error: Exception) -> str:
    """onnxruntime's message, without its status codes and its places in the C++ source."""
    text = " ".join(str(error)[:4000].split())
    reason = _NOISE.sub("", text.rpartition("Status Message: ")[2]).strip(" .")[:400]
    node = _NODE.search(text)
    return f"in its {node[1]} node, {reason}" if node else reason


def plain(output: OutputValue) -> Any:
    """As JSON has it, where a map's keys are text."""
    if isinstance(output, np.ndarray):
        if output.size <= _VALUES_AT_ONCE:
            return output.tolist()
        # A piece at a time, since NumPy keeps the GIL.
        if step := _VALUES_AT_ONCE * len(output) // output.size:
            return [
                row for at in range(0, len(output), step) for row in plain(output[at : at + step])
            ]
        return list(map(plain, output))
    return [{str(label): value for label, value in row.items()} for row in output]


def _by_row(results: dict[str, OutputValue], rows: int) -> list[Any]:
    columns = {name: plain(result) for name, result in results.items()}
    for name, column in columns.items():
        if not isinstance(column, list) or len(column) != rows:
            raise bad_tensor(name, "has no value for each row, so send `inputs`, not `instances`")
    if len(columns) == 1:
        return list(*columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
