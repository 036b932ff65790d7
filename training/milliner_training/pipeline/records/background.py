"""The made-up rows against which a version's explanations measure a caller's row."""

import numpy as np

from milliner_models.columns.rarity import Census
from milliner_models.explanations.background import MOST_VALUES, ROUNDS, Background
from milliner_models.explanations.game import Game
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample

# The rows to choose among, by what reading one costs.
_MOST_ROWS, _MOST_CELLS, _ROWS_OF_TEXT, _ROWS_FOR_AN_ENCODER = 8192, 1 << 18, 2048, 256
# A wider game gets only the first rounds.
_MANY_PLAYERS, _FEW_ROUNDS = 100, 2


def record_background(predictor: Step, examples: Examples, threads: int) -> Background | None:
    """None if the table is too wide to explain."""
    game = Game(predictor, len(examples.levels))
    players, width = len(game.columns), len(game.value_columns)
    if players > 1 and width > MOST_VALUES:
        return None
    most = min(max(_MOST_CELLS // width, sum(ROUNDS)), _MOST_ROWS)
    if examples.texts is not None:
        has_encoder = any(step.embeds_text for step in predictor.walk())
        most = _ROWS_FOR_AN_ENCODER if has_encoder else min(most, _ROWS_OF_TEXT)
    some, random = sample(examples, most), np.random.default_rng(0)
    values = game.values(some.X)
    answers = predict_scores(game.predictor, values, threads).astype(np.float64)

    # Rows are evenly spaced among the answers, so that each round has about their mean.
    by_answer = np.lexsort((answers.max(axis=1), answers.argmax(axis=1)))
    rounds = ROUNDS[: 0 if players < 2 else _FEW_ROUNDS if players > _MANY_PLAYERS else None]
    places = [(random.permutation(size) + random.random(size)) / size for size in rounds]
    rows = by_answer[(np.concatenate([np.empty(0), *places]) * len(some)).astype(int)]
    is_number = np.take(examples.levels, game.value_columns) == 0
    blurred = values[rows]
    if len(rows):
        blurred[:, is_number] = _blurred(values[:, is_number])[rows]
    orders = random.random((len(rows), players)).argsort(axis=1).astype(np.int16)
    return Background(base=answers.mean(axis=0), rows=blurred, orders=orders)


def _blurred(numbers: Array) -> Array:
    """Each becomes the mean of a few that are next to it in its column, and so is no row's own."""
    size, order = Census(len(numbers)).fewest, numbers.argsort(axis=0)
    starts = np.arange(max(len(numbers) // size, 1)) * size
    counts = np.diff(starts, append=len(numbers))
    ordered = np.take_along_axis(numbers, order, axis=0).astype(np.float64)
    means = np.add.reduceat(ordered, starts) / counts[:, None]
    blurred = np.empty_like(numbers)
    np.put_along_axis(blurred, order, means.repeat(counts, axis=0), axis=0)
    return blurred
