"""Training every layer of resnet18, against PyTorch on the same batches and threads."""

import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import peer_python, print_table
from benchmarks.photo_serving import PEER
from milliner_models.importers.backbone import read_backbone
from milliner_models.importers.source import ModelSource
from milliner_models.importers.vision.resnet.reading import read_resnet
from milliner_models.steps.backbone import Backbone
from milliner_models.system.cores import usable_cores
from milliner_training.core.examples import Examples
from milliner_training.nn.layers import Dense
from milliner_training.nn.objective import Objective
from milliner_training.nn.optimizers import Adam
from milliner_training.nn.resnet.network import ResNetFeatures
from milliner_training.nn.trainer import Trainer
from milliner_training.pipeline.media.warm_start import QUICK_BACKBONE

_BATCH, _STEPS, _TURNS, _CLASSES = 16, 4, 4, 6


def main(argv: list[str]) -> None:
    source = ModelSource(QUICK_BACKBONE)
    peer = [peer_python("vision", *PEER), Path(__file__).with_name("peer.py")]
    peer.append(source.path("model.safetensors"))

    def row(side: int) -> list[str]:
        given = map(str, (side, _BATCH, _STEPS, _TURNS, _CLASSES))
        theirs, ours = float(subprocess.check_output([*peer, *given])), _seconds(source, side)
        speeds = [f"{_BATCH * _STEPS / seconds:.0f}" for seconds in (ours, theirs)]
        return [str(side), *speeds, f"{theirs / ours:.2f}x"]

    print_table(["side", "Milliner, pictures a second", "PyTorch", "ratio"], map(row, (128, 224)))


def _seconds(source: ModelSource, side: int) -> float:
    backbone, random = read_backbone(source).predictor, np.random.default_rng(0)
    assert isinstance(backbone, Backbone)
    resnet = read_resnet(backbone.graph.tobytes())
    assert resnet
    X = random.integers(256, size=(_BATCH * _STEPS, side, side, 3), dtype=np.uint8)
    examples = Examples(X, np.arange(len(X), dtype=np.int32) % _CLASSES, "classification", _CLASSES)
    objective, layers = Objective.of(examples), [ResNetFeatures(resnet, [1] * 5), Dense(_CLASSES)]
    layers[1].build(layers[0].build(X.shape[1:], random), random)
    trainer, times = Trainer(layers, objective.loss, Adam(1e-4), random), []
    for _ in range(_TURNS):
        start = time.perf_counter()
        trainer.epoch(objective.samples(X, examples), _BATCH, threads=usable_cores())
        times.append(time.perf_counter() - start)
    return min(times)
