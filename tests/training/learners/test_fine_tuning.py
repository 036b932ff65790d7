"""`--set train=all`, on a tiny ResNet."""

import numpy as np
import pytest

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.importers.backbone import resnet_backbone
from milliner_models.importers.vision.resnet.reading import read_resnet
from milliner_models.runtimes.described import load_description
from milliner_models.store import Store
from milliner_training.core.examples import Examples
from milliner_training.learners.media.views import Symmetries, find_symmetries
from milliner_training.pipeline.media.warm_start import backbone_in
from tests.support.backbones import extractor
from tests.support.pictures import write_stripes
from tests.support.resnets import tiny_resnet


def kernels_of(resnet):
    blocks = [block for stage in resnet.stages for block in stage]
    return [resnet.stem.kernel, *(conv.kernel for block in blocks for conv in block.convs)]


def test_every_layer_learns_and_a_retrain_starts_from_the_original(tmp_path):
    (start := tmp_path / "resnet.json").write_bytes(
        resnet_backbone(tiny_resnet(), 32, 32).to_json()
    )
    folder, store = write_stripes(tmp_path / "stripes"), Store(tmp_path / "store")
    settings = {"train": "all", "max_iter": 4, "learning_rate_init": 0.02}
    options = {"name": "m", "store": store.location}
    result = milliner.train(folder, start_from=str(start), settings=settings, **options)
    assert result.test.metrics["accuracy"].value == 1 and not result.details["turns"]
    milliner.train(folder, **options)
    first, again = (
        backbone_in(load_description(store, store.manifest("m", v)).predictor) for v in "12"
    )
    np.testing.assert_array_equal(first.graph, again.graph)
    pairs = zip(*map(kernels_of, (read_resnet(first.graph.tobytes()), tiny_resnet())), strict=True)
    assert min(np.linalg.norm(new - old) / np.linalg.norm(old) for new, old in pairs) > 0.005

    on_top = milliner.train(folder, name="on-top", start_from="m", store=store.location)
    assert "m has already learned from 24" in " ".join(on_top.notes)


def test_another_backbone_cannot_be_trained_throughout(tmp_path):
    (start := tmp_path / "edges.onnx").write_bytes(extractor().SerializeToString())
    options = {"start_from": str(start), "settings": {"train": "all"}, "store": tmp_path / "store"}
    with pytest.raises(InvalidInput, match="--from hf:timm/resnet18"):
        milliner.train(write_stripes(tmp_path / "stripes"), name="m", **options)


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([np.s_[:, :2], np.s_[:, -2:], np.s_[2:4, 2:4]], Symmetries(False, False)),
        ([np.s_[:2], np.s_[-2:], np.s_[2:4, 2:4]], Symmetries(True, False)),
        ([np.s_[1:5, 1:5], np.s_[::5], np.s_[2:4, 2:4]], Symmetries(True, True)),
    ],
)
def test_a_symmetry_that_swaps_two_classes_is_not_used(places, expected):
    X, y = np.random.default_rng(0).normal(size=(60, 6, 6, 1)), np.arange(60) % 3
    for picture, answer in zip(X, y, strict=True):
        picture[places[answer]] += 5
    examples = Examples(X, y, "classification", 3)
    assert find_symmetries(examples, lambda X: X.reshape(len(X), -1)) == expected
