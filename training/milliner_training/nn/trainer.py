"""One epoch: batches go forward and backward through the layers, with a step after each."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.jit.kernel import in_threads
from milliner_models.jit.vectors import CACHE_LINE, aligned_zeros
from milliner_models.spec.arrays import Array
from milliner_training.nn.layer import Backward, ForwardPass, Layer, Weight
from milliner_training.nn.losses import Loss
from milliner_training.nn.optimizers import Optimizer, update
from milliner_training.nn.schedules import Schedule, constant_rate
from milliner_training.nn.training_data import TrainingData, as_floats

# Threads work on shards of a batch. Their size depends only on the multiplications in a row, so
# that the number of threads cannot change a model.
_SHARD_PRODUCTS = 12_000_000
# Each shard has a gradient of its own, which only pays if it uses each weight this often.
_SHARD_USES = 64
_LEAST_SHARD_ROWS = 16
_MOST_SHARDS = 8
_WEIGHTS_WORTH_A_THREAD = 100_000
_VALUES_AT_ONCE = 1 << 18
# Training has diverged when the loss is this many times an untrained network's.
_DIVERGED_FACTOR = 100
_LEAST_UNTRAINED_LOSS = 0.1
_PREDICTING = ForwardPass()
# The rows of the state that `update` works on. The optimiser's two moments lie between these two.
_WEIGHTS, _AVERAGE, _STATE_ROWS = 0, 3, 4


class Diverged(InvalidInput):
    code = "diverged"


def run_layers(layers: Sequence[Layer], X: Array, run: ForwardPass) -> tuple[Array, list[Backward]]:
    backwards = []
    for layer in layers:
        X, backward = layer.forward(X, run)
        backwards.append(backward)
    return X, backwards


def predict_layers(layers: Sequence[Layer], X: Array, threads: int) -> Array:
    """What the layers give for every row, outside training."""
    widest = max(math.prod(shape) for shape in (X.shape[1:], *(a.output_shape for a in layers)))
    size = max(1, _VALUES_AT_ONCE // widest)

    def work(starts: range) -> list[Array]:
        return [run_layers(layers, as_floats(X[at : at + size]), _PREDICTING)[0] for at in starts]

    starts = range(0, len(X), size)
    if len(starts) == 1:
        return work(starts)[0].copy()  # layers that only reshape give a view of X
    each = math.ceil(len(starts) / threads)
    by_thread = in_threads(work, [starts[at : at + each] for at in range(0, len(starts), each)])
    return np.concatenate([part for parts in by_thread for part in parts])


def mean_loss(loss: Loss, Z: Array, samples: TrainingData) -> float:
    return loss.value_and_gradient(Z, samples.y, samples.weights, 1.0)[0] / len(samples)


def trainable_weights(layers: Sequence[Layer]) -> list[Weight]:
    return [w for layer in layers if layer.trainable for w in layer.weights if w.trainable]


class Trainer:
    """Trains built layers, which end at the logits. It keeps the optimiser's state between epochs.

    With `averaging` k, it also keeps the mean of the weights over about the last k-th of the steps.
    `l2` adds `l2 sum(w^2)` to the loss, and `weight_decay` is as in AdamW. `schedule` gives the
    multiple of the learning rate from the number of steps taken.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        loss: Loss,
        optimizer: Optimizer,
        random: np.random.Generator,
        *,
        averaging: float = 0.0,
        l2: float = 0.0,
        weight_decay: float = 0.0,
        schedule: Schedule = constant_rate,
    ) -> None:
        self.layers, self.loss, self.optimizer = layers, loss, optimizer
        self.weights, self.steps = trainable_weights(layers), 0
        if not self.weights:
            raise InvalidInput("The network has no trainable weights.")
        self._random, self._averaging, self._schedule = random, averaging, schedule
        decay = weight_decay * optimizer.learning_rate
        self._penalties = np.array(
            [(0, 0) if w.l2 is None else (2 * (w.l2 + l2), decay) for w in self.weights], float
        )
        self._first = next(at for at, layer in enumerate(layers) if trainable_weights([layer]))
        counts = [(layer.count_params(), math.prod(layer.output_shape[:-1])) for layer in layers]
        products = sum(count * uses for count, uses in counts)
        needed = max(_SHARD_PRODUCTS, _SHARD_USES * sum(count for count, _ in counts))
        self._shard_rows = max(_LEAST_SHARD_ROWS, needed // products)
        self._rows_at_once = min(filter(None, (layer.rows_at_once for layer in layers)), default=0)
        # All the weights lie in one buffer, each in a span of whole cache lines.
        sizes = [-(-w.value.size // CACHE_LINE) * CACHE_LINE for w in self.weights]
        ends = np.cumsum(sizes)
        self._spans = np.column_stack([ends - sizes, ends])
        self._state = aligned_zeros(_STATE_ROWS, ends[-1])
        self._gradients = aligned_zeros(_MOST_SHARDS, ends[-1])
        self._passes = [
            ForwardPass(
                own,
                self._views(self._gradients[shard]),
                layers[self._first],
                updates_statistics=shard == 0,
            )
            for shard, own in enumerate(random.spawn(_MOST_SHARDS))
        ]
        self._untrained_loss = 0.0

    def epoch(
        self,
        samples: TrainingData,
        batch_size: int,
        *,
        threads: int = 1,
        shuffle: bool = True,
        deadline: float | None = None,
    ) -> float:
        """One pass over the samples, or as much as the deadline allows. Gives the mean loss."""
        self._adopt_weights()
        # The update is divided among threads only if the batch is too.
        is_divided = self._rows_at_once or batch_size >= 2 * self._shard_rows
        by_thread = self._spans_by_thread(threads if is_divided else 1)
        order = self._random.permutation(len(samples)) if shuffle else np.arange(len(samples))
        total, seen = 0.0, 0
        with np.errstate(all="ignore"):
            for start in range(0, len(order), batch_size):
                rows = order[start : start + batch_size]
                loss, shards = self.backpropagate(samples, rows, threads)
                if not self.steps:
                    self._untrained_loss = max(loss / len(rows), self._zero_output_loss(samples))
                total, seen = total + loss, seen + len(rows)
                self._step(self._gradients[:shards], by_thread)
                if not math.isfinite(loss) or (deadline and clock.now() > deadline):
                    break
        # Divided by all the rows, so that an outlier in a shortened epoch is no false alarm.
        self._check_divergence(total / len(samples))
        return total / seen

    def backpropagate(self, samples: TrainingData, rows: Array, threads: int) -> tuple[float, int]:
        """Writes the gradient of the mean loss. Gives the summed loss and the number of shards."""
        if self._rows_at_once:
            return self._backpropagate_in_turn(samples, rows, threads)
        count = len(rows)
        shards = count // self._shard_rows
        if shards < 2:
            return self._backpropagate_shard(samples, rows, self._passes[0], count), 1
        # Each shard costs a little, so more than two are made only when they can be twice as large.
        shards = min(max(1 << shards.bit_length() - 2, 2), _MOST_SHARDS)
        losses = [0.0] * shards

        def work(first: int) -> None:
            for shard in range(first, shards, threads):
                own = rows[shard * count // shards : (shard + 1) * count // shards]
                losses[shard] = self._backpropagate_shard(samples, own, self._passes[shard], count)

        in_threads(work, range(min(threads, shards)))
        return sum(losses), shards

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the layers have their averaged weights."""
        self._point_at(self._state[_AVERAGE if self._averaging else _WEIGHTS])
        try:
            yield
        finally:
            self._point_at(self._state[_WEIGHTS])

    def keep_average(self) -> None:
        """Replaces the weights by their average, if one is kept."""
        if self._averaging:
            self._state[_WEIGHTS] = self._state[_AVERAGE]

    def _backpropagate_in_turn(
        self, samples: TrainingData, rows: Array, threads: int
    ) -> tuple[float, int]:
        """Each part of the batch gets all the threads, and two gradients serve any number."""
        total, parts = 0.0, np.array_split(rows, math.ceil(len(rows) / self._rows_at_once))
        for number, part in enumerate(parts):
            if number > 1:
                self._gradients[0] += self._gradients[1]
            run = replace(self._passes[min(number, 1)], threads=threads)
            total += self._backpropagate_shard(samples, part, run, len(rows))
        return total, min(len(parts), 2)

    def _backpropagate_shard(
        self, samples: TrainingData, rows: Array, run: ForwardPass, batch_rows: int
    ) -> float:
        assert run.random is not None
        Z, backwards = run_layers(self.layers, samples.batch(rows, run.random), run)
        loss, dY = self.loss.value_and_gradient(
            Z, samples.y[rows], samples.weights[rows], 1 / batch_rows
        )
        for _ in range(self._first, len(backwards)):
            dY = backwards.pop()(dY)
        return loss

    def _step(self, gradients: Array, by_thread: list[Array]) -> None:
        rate_factor = self._schedule(self.steps)
        self.steps += 1
        averaging = self._averaging and self._averaging / (self._averaging + self.steps - 1)
        coefficients = self.optimizer.coefficients(self.steps)
        arguments = self._penalties, rate_factor, averaging, *coefficients
        if len(by_thread) == 1:
            update(self._state, gradients, by_thread[0], *arguments)
        else:
            in_threads(lambda spans: update(self._state, gradients, spans, *arguments), by_thread)

    def _spans_by_thread(self, threads: int) -> list[Array]:
        """The spans that each thread updates."""
        size = self._state.shape[1]
        count = max(1, min(threads, size // _WEIGHTS_WORTH_A_THREAD))
        cuts = np.linspace(0, size // CACHE_LINE, count + 1).astype(int) * CACHE_LINE
        return [self._spans.clip(*cuts[thread : thread + 2]) for thread in range(count)]

    def _views(self, buffer: Array) -> dict[Weight, Array]:
        return {
            weight: buffer[start : start + weight.value.size].reshape(weight.value.shape)
            for weight, (start, _) in zip(self.weights, self._spans, strict=True)
        }

    def _point_at(self, buffer: Array) -> None:
        for weight, view in self._views(buffer).items():
            weight.value = view

    def _adopt_weights(self) -> None:
        # Every epoch, since another network that shares a layer may have moved its weights.
        for weight, view in self._views(self._state[_WEIGHTS]).items():
            view[...] = weight.value
            weight.value = view

    def _zero_output_loss(self, samples: TrainingData) -> float:
        """The mean loss of answering zero to everything."""
        total, shape = 0.0, self.layers[-1].output_shape
        for at in range(0, len(samples), 4096):
            y, weights = samples.y[at : at + 4096], samples.weights[at : at + 4096]
            total += self.loss.value_and_gradient(
                np.zeros((len(y), *shape), np.float32), y, weights, 1.0
            )[0]
        return total / len(samples)

    def _check_divergence(self, loss: float) -> None:
        usual = max(self._untrained_loss, _LEAST_UNTRAINED_LOSS)
        if loss <= _DIVERGED_FACTOR * usual and np.isfinite(self._state[_WEIGHTS]).all():
            return
        rate = self.optimizer.learning_rate
        raise Diverged(
            f"Training diverged: the loss went from {self._untrained_loss:.3g} to {loss:.3g} in "
            f"{self.steps:,} steps. Lower the learning rate from {rate:g} to {rate / 10:g} or "
            "less, and check that the inputs and targets are of moderate size."
        )
