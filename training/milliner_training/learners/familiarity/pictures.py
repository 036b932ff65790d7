"""The tests for pictures: whether one is blank, and how far it is from the examples."""

import math
from collections.abc import Sequence

from milliner_models.spec.schema import ImageInput
from milliner_models.spec.step import Step
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.combine import Chain
from milliner_models.steps.convolution import Pool
from milliner_models.steps.dense import Dense, Reshape
from milliner_models.steps.familiarity import Familiarity, Flatness
from milliner_training.learners.familiarity.distance import LEAST_UNIT_LIMIT, distance_test
from milliner_training.learners.familiarity.limits import RATE, blankness_bounds
from milliner_training.learners.familiarity.sample import Sample

# A picture is averaged over a grid with this many cells a side, which takes out a sensor's noise.
_CELLS, _LEAST_CELL_SIDE = 8, 2
# In grey levels between the cells: a picture with this much contrast is never blank, and one with
# less than that shows nothing.
_ENOUGH_CONTRAST, _NO_CONTRAST = 6.0, 1.5
# In grey levels: cells that differ by no more than this from the examples' are familiar.
_LEAST_DIFFERENCE = 12.0


def picture_tests(sample: Sample, source: ImageInput, predictor: Step) -> list[Familiarity]:
    cell = tuple(min(max(side // _CELLS, _LEAST_CELL_SIDE), side) for side in source.shape[:2])
    grid = Pool("mean", cell, cell)
    cells = sample.through([grid])
    least, blank = (-20 * math.log10(levels) for levels in (_ENOUGH_CONTRAST, _NO_CONTRAST))
    bounds = blankness_bounds(Flatness().compile(1)(cells).ravel(), least, blank)
    tests = [Familiarity(0, Chain([grid, Flatness()]), *bounds)]

    steps = predictor.in_order()
    if after := _embedding_depth(steps, source):
        features, last = sample.through(steps[:after]), steps[after - 1]
        parts = last.features if isinstance(last, Backbone) else features.shape[1:]
        if found := distance_test(sample, features, RATE, LEAST_UNIT_LIMIT, parts):
            tests.append(Familiarity(after, found.step, *found.bounds))
    else:
        features = cells.reshape(len(cells), -1)
        if found := distance_test(sample, features, RATE, features.shape[1] * _LEAST_DIFFERENCE**2):
            measure = Chain([grid, Reshape(features.shape[1:]), found.step])
            tests.append(Familiarity(0, measure, *found.bounds))
    return tests


def _embedding_depth(steps: Sequence[Step], source: ImageInput) -> int:
    """How many of the steps give the best features to compare, or 0 if only the pixels will do."""
    for place, step in enumerate(steps):
        if isinstance(step, Backbone):
            return place + 1
    layers = [place for place, step in enumerate(steps) if isinstance(step, Dense)]
    return layers[-1] if len(layers) > 1 else 0
