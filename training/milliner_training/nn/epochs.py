"""The epoch loop, which `Sequential.fit` and the network learners share."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from milliner_models.jit import clock
from milliner_training.nn.checks import look_up
from milliner_training.nn.early_stopping import EarlyStopping
from milliner_training.nn.trainer import Trainer
from milliner_training.nn.training_data import TrainingData

# Measures by name, such as "loss" and "val_loss", as Keras gives them to its callbacks.
Logs: TypeAlias = dict[str, float]


def run_epochs(
    trainer: Trainer,
    samples: TrainingData,
    *,
    epochs: int,
    batch_size: int,
    threads: int,
    on_epoch_end: Callable[[int, float], Logs],
    callbacks: Sequence[EarlyStopping] = (),
    shuffle: bool = True,
    deadline: float | None = None,
) -> list[Logs]:
    """Trains until the last epoch, a callback or the deadline ends it. Gives each epoch's logs.

    `on_epoch_end` takes the epoch's number, from 1, and its mean loss. It and the callbacks see
    the averaged weights, if any are kept, since those are the ones that training ends with.
    """
    history = []
    for callback in callbacks:
        callback.start(trainer.layers)
    for epoch in range(1, epochs + 1):
        loss = trainer.epoch(
            samples, batch_size, threads=threads, shuffle=shuffle, deadline=deadline
        )
        is_late = deadline is not None and clock.now() > deadline
        with trainer.averaged():
            logs = on_epoch_end(epoch, loss)
            # A list, so that every callback sees the epoch even if an earlier one stops it.
            stops = [
                callback.should_stop(look_up(callback.monitor, logs, "measure"))
                for callback in callbacks
            ]
        history.append(logs)
        if is_late or any(stops):
            break
    trainer.keep_average()
    for callback in callbacks:
        callback.finish()
    return history
