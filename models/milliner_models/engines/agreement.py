"""The check, before publishing, that both engines give the same answers."""

import numpy as np

from milliner_models.columns.registry import type_of
from milliner_models.columns.text.column import TextColumn
from milliner_models.engines.engine import Engine, native_engine, onnx_engine
from milliner_models.engines.text_probes import AWKWARD_ROWS, affordable, awkward_texts
from milliner_models.engines.window_pooling import answer_windows, pooled
from milliner_models.engines.windows.layout import lay_out
from milliner_models.errors import Refused
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.result import Field, declared_fields
from milliner_models.spec.row_blocks import texts_of, values_of, with_texts
from milliner_models.spec.schema import AudioInput, ImageInput, Output, TableInput

TOLERANCE = 1e-5

_TABLE_ROWS = 400
_MEDIA_ROWS = 16
_SINGLE_ROWS = 12


def check_agreement(description: Description, onnx_model: bytes, examples: Array) -> None:
    """Run real and awkward rows through both engines, singly and in a batch, or raise Refused."""
    native = native_engine(description)
    onnx = onnx_engine(onnx_model, description.input, description.output)
    rows = probes(description, examples)
    expected = native(rows)
    _compare(expected, onnx(rows), description.output, "onnxruntime")

    few = np.linspace(0, len(rows) - 1, min(_SINGLE_ROWS, len(rows))).astype(int)
    if texts_of(rows) is not None:
        few = np.union1d(few, np.arange(len(rows) - AWKWARD_ROWS, len(rows)))
    for what, engine in (("the native engine", native), ("onnxruntime", onnx)):
        singly = _one_by_one(engine, rows[few])
        _compare(expected.take(few), singly, description.output, f"{what} on single rows")
    if isinstance(source := description.input, AudioInput) and source.windowed:
        for samples in _probe_recordings(rows):
            layout = lay_out(samples, source)
            windows = answer_windows(native, samples, layout.starts, source.samples)
            whole = pooled(windows, layout, description.output)
            _compare(whole, onnx(samples[None]), description.output, "onnxruntime on a recording")


def probes(description: Description, examples: Array) -> Array:
    """Real rows; for a table also rows with gaps and rows at and beside split thresholds.

    An unseen category reaches either engine as a gap or as `other`. Awkward texts come last.
    """
    random = np.random.default_rng(0)
    source = description.input
    count = _TABLE_ROWS if isinstance(source, TableInput) else _MEDIA_ROWS
    drawn = random.permutation(len(examples))[:count]
    if not isinstance(source, TableInput):
        return np.asarray(examples[np.sort(drawn)])

    # Only the first few texts may be used, and a file is often sorted by its class.
    rows = examples[drawn if source.text_places else np.sort(drawn)]
    real, texts = values_of(rows), texts_of(rows)
    with_gaps = np.where(random.random(real.shape) < 0.3, np.float32(np.nan), real)
    blocks = [real, with_gaps, np.full_like(real[:1], np.nan)]
    features, values = _thresholds(description, source)
    if len(features):
        chosen = random.integers(len(features), size=count)
        for direction in (values[chosen], np.float32(-np.inf), np.float32(np.inf)):
            block = real[np.arange(count) % len(real)]
            block[np.arange(count), features[chosen]] = np.nextafter(values[chosen], direction)
            blocks.append(block)
    if texts is None:
        return np.concatenate(blocks)

    if any(step.embeds_text for step in description.predictor.walk()):
        texts = affordable(texts)
    beside = np.concatenate([texts[np.arange(len(block)) % len(texts)] for block in blocks])
    values = np.concatenate(blocks)
    beside[np.isnan(values[:, source.text_places])] = ""
    last = real[np.arange(AWKWARD_ROWS) % len(real)]
    awkward = awkward_texts(AWKWARD_ROWS, len(source.text_places))
    return np.concatenate([_rows(values, beside, source), _rows(last, awkward, source)])


def _probe_recordings(clips: Array) -> list[Array]:
    """One that is shorter than a window, and one that is longer."""
    first, last, third = clips[0], clips[-1], clips.shape[1] // 3
    return [first[third:-third], np.concatenate([first / 10, last, first[:third]])]


def made_up_examples(description: Description) -> Array:
    """For a model that comes without data: noise, and for a table values that its splits use."""
    random, source = np.random.default_rng(0), description.input
    if isinstance(source, ImageInput):
        return random.integers(256, size=(4, *source.shape), dtype=np.uint8)
    if not isinstance(source, TableInput):
        return random.uniform(-0.5, 0.5, (4, *source.shape)).astype(np.float32)
    columns = [type_of(column).made_up_values(random, _TABLE_ROWS) for column in source.columns]
    rows = np.stack(columns, axis=1).astype(source.dtype)
    features, values = _thresholds(description, source)
    rows[random.integers(len(rows), size=len(features)), features] = values
    if source.text_places:
        return _rows(rows, awkward_texts(len(rows), len(source.text_places)), source)
    return rows


def _rows(values: Array, texts: Array, table: TableInput) -> Array:
    rows = with_texts(values, texts)
    values_of(rows)[:, table.text_places] = TextColumn.lengths(texts)
    return rows


def _thresholds(description: Description, table: TableInput) -> tuple[Array, Array]:
    found = [pair for step in description.walk() if (pair := step.thresholds())]
    features = np.concatenate([np.empty(0, np.int64), *(pair[0] for pair in found)])
    values = np.concatenate([np.empty(0, np.float32), *(pair[1] for pair in found)])
    # The steps after a text step see the other columns first, closed up.
    places = np.delete(np.arange(len(table.columns)), list(table.text_places))
    continuous = np.flatnonzero([type_of(table.columns[place]).is_continuous for place in places])
    usable = np.isin(features, continuous) & (np.abs(values) < 1e30)
    return places[features[usable].astype(np.int64)], values[usable].astype(table.dtype)


def _one_by_one(engine: Engine, rows: Array) -> Outputs:
    return Outputs.join([engine(rows[index : index + 1]) for index in range(len(rows))])


def _compare(expected: Outputs, found: Outputs, output: Output, what: str) -> None:
    fields = declared_fields(output)
    numeric = [field for field in fields if field.dtype.kind == "f"]
    exact = [field.name for field in fields if field not in numeric]
    gap = np.max([_gap(field, expected[field.name], found[field.name]) for field in numeric])
    relabelled = not all(np.array_equal(expected[name], found[name]) for name in exact)
    if not np.isfinite(gap):
        problem = "it gives values that are not finite"
    elif gap > TOLERANCE:
        problem = f"{what} differs from the native engine by {gap:.2g}, over {TOLERANCE:g}"
    elif relabelled:
        problem = f"{what} gives other labels than the native engine"
    else:
        return
    raise Refused(f"The model was not published: {problem}.", code="engines_disagree")


def _gap(field: Field, expected: Array, found: Array) -> float:
    """The largest difference, as a share of the value or of the field's scale if that is more."""
    scale = np.abs(expected).max() if field.scale is None else field.scale
    return float((np.abs(expected - found) / np.maximum(np.abs(expected), scale or 1.0)).max())
