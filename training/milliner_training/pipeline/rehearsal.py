"""Compiles a training's kernels before it starts, on every core, by fitting made-up examples.

Each rehearsal takes a few milliseconds once its kernels are cached. A kernel that none reaches is
compiled when it is first called, on one core, and `clock` keeps that out of the budget too.
"""

import contextlib
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.jit.parallel import side_by_side
from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import AudioInput, TableInput
from milliner_models.steps.trees import LEAF, Leaves, Trees
from milliner_training.core.cluster import workers
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.held_out import HeldOut
from milliner_training.core.learner import Context, Learner
from milliner_training.core.options import DEFAULT_BUDGET, NO_ENCODER, Options
from milliner_training.core.registry import make_learner
from milliner_training.core.wrappers import innermost

Rehearsal: TypeAlias = Callable[[], object]

_ROWS = 48
_CATEGORIES = 3
# Products of smaller squares are not worth searching for zeros.
_SPARSE_SIDE = 128
# The settings that name an ensemble's members. No others decide which kernels a model needs.
_MEMBER_SETTINGS = ("base", "members", "meta")
# A Dask worker that is busy for longer than this compiles when its first trial comes.
_LONGEST_CLUSTER_WAIT = 120.0

_rehearsed: set[str] = set()


def rehearse(
    dataset: Dataset, learner: Learner, options: Options, scheduler: str | None = None
) -> None:
    """Afterwards this process, and a search's cluster, has the kernels to train this learner."""
    examples = dataset.examples
    # A label is a choice of two classes, and more than three classes need nothing new.
    outputs = 2 if examples.task == "multilabel" else min(examples.outputs, 3)
    if not isinstance(dataset.input, TableInput):
        _run_new([*_for_media(dataset, learner, options, outputs), partial(_finish, outputs)])
        return
    rehearsals = _for_text(options, outputs) if dataset.input.text_places else []
    if not (dataset.is_all_text and options.model in ("auto", "linear")):
        rehearsals += _for_table(options, outputs)
    _run_new([*rehearsals, partial(_finish, outputs)])
    if scheduler and options.model == "auto":
        with workers(scheduler, 1) as pool, clock.paused():
            everywhere = [pool.submit(_run_new, rehearsals) for _ in range(pool.slots)]
            wait(everywhere, _LONGEST_CLUSTER_WAIT)


def _run_new(rehearsals: list[Rehearsal]) -> None:
    if new := {repr(each): each for each in rehearsals if repr(each) not in _rehearsed}:
        # Fits limit BLAS's threads, and may end in any order: this restores the limit.
        with threadpool_limits(None):
            side_by_side(*new.values())
        _rehearsed.update(new)


def _for_table(options: Options, outputs: int) -> list[Rehearsal]:
    kinds = [options.model]
    if options.model == "auto":
        from milliner_training.learners.search.search import kinds_for

        kinds = kinds_for(options.budget or DEFAULT_BUDGET)
    members = {key: value for key, value in options.settings.items() if key in _MEMBER_SETTINGS}
    # Whatever the model, the report looks at the table with a boosted and a linear one.
    learners = [make_learner("boosting"), make_learner("linear")]
    learners += [make_learner(kind, members) for kind in kinds]
    rehearsals: list[Rehearsal] = [partial(_fit, each, _table, outputs) for each in learners]
    rehearsals.append(_predict_with_trees)
    if "mlp" in kinds:
        rehearsals += [_multiply_matrices, _skip_zeros]
    if options.model == "auto":
        rehearsals.append(partial(_fit_with_features, outputs))
    return rehearsals


def _for_text(options: Options, outputs: int) -> list[Rehearsal]:
    from milliner_training.learners.text.vector_model import linear_head, network_head
    from milliner_training.learners.text.with_text import TextColumns, WithText

    columns = TextColumns(places=(0,), names=("text",), usable=(0,))
    learner = WithText(learner=make_learner("linear"), columns=columns, stands_alone=True)
    rehearsals: list[Rehearsal] = [partial(_fit, learner, _texts, outputs)]
    if options.start_from != NO_ENCODER and (options.start_from or options.model == "auto"):
        heads = linear_head(1.0), network_head(_ROWS)
        rehearsals += [partial(_fit, head, _pictures, outputs) for head in heads]
        rehearsals += [_multiply_matrices, _skip_zeros]
    return rehearsals


def _for_media(
    dataset: Dataset, learner: Learner, options: Options, outputs: int
) -> list[Rehearsal]:
    """A network needs the same kernels for pictures, spectrograms and a backbone's features."""
    head = getattr(learner, "head", learner)
    kind = type(getattr(learner, "partner", None) or innermost(head)).__name__.lower()
    rehearsals: list[Rehearsal] = [partial(_fit, make_learner(kind), _pictures, outputs)]
    if head is not learner:
        rehearsals += [_tune_a_resnet, partial(_fit, make_learner("mlp"), _pictures, outputs)]
    if kind != "linear":
        rehearsals += [_multiply_matrices, _skip_zeros]
    if options.augment:
        rehearsals.append(partial(_augment, isinstance(dataset.input, AudioInput)))
    return rehearsals


def _fit(learner: Learner, make_examples: Callable[[int], Examples], outputs: int) -> None:
    examples = make_examples(outputs)
    # A learner that is already late does the least that gives a model.
    context = Context(validation=examples, deadline=clock.now() - 1)
    # Whether a member's settings suit the data is for the real fit to say.
    with contextlib.suppress(InvalidInput):
        learner.fit(examples, context).predictor.compile(1)(examples.X)


def _finish(outputs: int) -> None:
    """An interval or a calibration, and the answers for a background, which is float32."""
    from milliner_models.steps.interval import Interval
    from milliner_training.learners.calibration.probabilities import fit_calibration
    from milliner_training.nn.objective import Objective

    examples, scores = _table(outputs), np.full((_ROWS, outputs), 1 / outputs)
    objective = Objective.of(examples)
    objective.link.compile(1)(np.zeros((1, objective.width), np.float32))
    if outputs == 1:
        Interval(np.zeros(1), np.ones((1, 2))).compile(1)(examples.X, scores)
    else:
        fit_calibration(HeldOut(examples, scores), 0.1).compile(1)(scores)


def _fit_with_features(outputs: int) -> None:
    """With all that a search may add to a network."""
    from milliner_training.learners.features.blocks import Pair
    from milliner_training.learners.features.crosses import Axis
    from milliner_training.learners.features.featured import DerivedFeatures, Featured

    cross = (Axis(column=0, low=0, scale=1, size=_CATEGORIES),)
    derived = DerivedFeatures(pairs=(Pair("ratio", 1, 2),), crosses=(cross,))
    network = make_learner("mlp", {"dropout": 0.1})
    _fit(Featured(learner=network, derived=derived, clip=True), _table, outputs)


def _predict_with_trees() -> None:
    """A fit reaches this kernel too, and the next two, but only after all its others."""
    zero = np.zeros(1, np.int32)
    one_leaf = Trees(
        roots=zero,
        feature=np.array([LEAF], np.int32),
        threshold=np.zeros(1, np.float32),
        gaps_left=np.zeros(1, np.bool_),
        left=zero,
        leaves=Leaves.scalars(np.zeros(1)),
        base=np.zeros(1),
    )
    one_leaf.compile(1)


def _multiply_matrices() -> None:
    from milliner_training.nn.products import matrix, multiply

    square = np.ones((2, 2), np.float32)
    multiply(matrix(square), square)


def _skip_zeros() -> None:
    from milliner_training.nn.products import matrix, weight_gradient

    zeros = np.zeros((_SPARSE_SIDE, _SPARSE_SIDE), np.float32)
    weight_gradient(matrix(zeros), zeros, np.empty_like(zeros))


def _tune_a_resnet() -> None:
    from milliner_models.importers.vision.pixels import IMAGENET
    from milliner_models.importers.vision.resnet.weights import Block, Conv, ResNet
    from milliner_training.nn.layer import ForwardPass
    from milliner_training.nn.resnet.network import ResNetFeatures

    def conv(channels: int, stride: int) -> Conv:
        return Conv(np.ones((16, channels, 3, 3), np.float32), np.zeros(16, np.float32), stride)

    stage = [Block([conv(16, 2), conv(16, 1)], conv(16, 2))]
    layer = ResNetFeatures(ResNet(IMAGENET, conv(3, 2), [stage] * 2), [1] * 3)
    run = ForwardPass(gradients={weight: np.empty_like(weight.value) for weight in layer.weights})
    features, backward = layer.forward(np.ones((1, 32, 32, 3), np.float32), run)
    backward(features)


def _augment(is_sound: bool) -> None:
    from milliner_training.learners.media.augmentation import draw_pictures, vary_recordings

    random = np.random.default_rng(0)
    if is_sound:
        vary_recordings(_ROWS, _ROWS)(np.zeros((1, _ROWS), np.float32), random)
    else:
        draw_pictures(_pictures(2).X)(np.arange(1), random)


def _table(outputs: int) -> Examples:
    X = np.random.default_rng(0).random((_ROWS, 3), np.float32)
    X[:, 0] = np.arange(_ROWS) % _CATEGORIES
    return _labelled(X, outputs, levels=(_CATEGORIES, 0, 0))


def _texts(outputs: int) -> Examples:
    texts = np.resize(np.array(["a", "b", "c"], object), (_ROWS, 1))
    return _labelled(with_texts(np.ones((_ROWS, 1), np.float32), texts), outputs, levels=(0,))


def _pictures(outputs: int) -> Examples:
    X = np.random.default_rng(0).integers(256, size=(_ROWS, 8, 8, 1), dtype=np.uint8)
    return _labelled(X, outputs)


def _labelled(X: Array, outputs: int, levels: tuple[int, ...] = ()) -> Examples:
    """One output is a number, and more are classes. The first column tells most of them."""
    rows = np.arange(_ROWS, dtype=np.int32)
    if outputs == 1:
        return Examples(X, rows % _CATEGORIES + rows / _ROWS, "regression", 1, levels)
    return Examples(X, rows % _CATEGORIES % outputs, "classification", outputs, levels)
