"""DINOv2 and ResNets in int8, against plain twins in float64."""

import gc
import json
import math

import numpy as np
import pytest
from msgspec import structs
from safetensors.numpy import save_file

from milliner_models.engines.onnx.splicing import read_model
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.importers.backbone import read_backbone, resnet_backbone
from milliner_models.importers.source import ModelSource
from milliner_models.importers.vision.calibration import made_up_pictures
from milliner_models.importers.vision.pixels import IMAGENET
from milliner_models.importers.vision.resnet.reading import read_resnet
from milliner_models.importers.vision.resnet.weights import Conv
from milliner_models.steps import backbone as backbone_step
from tests.support.resnets import plain_features, tiny_resnet

WIDTH, HEADS, PATCH, GRID = 32, 2, 14, 16
PICTURES = made_up_pictures(5, 224).transpose(0, 2, 3, 1)[:, ::-1].astype(np.uint8)


def error_in(found, expected):
    """Beside how much the pictures differ from each other."""
    return np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(axis=0))


def write_dinov2(folder, **changes):
    random, layer = np.random.default_rng(0), "encoder.layer.0."
    shapes = {f"{layer}attention.attention.{role}": (WIDTH, WIDTH) for role in ("query", "key")}
    shapes[f"{layer}attention.attention.value"] = shapes[f"{layer}attention.output.dense"] = (
        32,
        32,
    )
    shapes |= {f"{layer}mlp.fc1": (64, WIDTH), f"{layer}mlp.fc2": (WIDTH, 64)}
    shapes |= dict.fromkeys([f"{layer}norm1", f"{layer}norm2", "layernorm"], (WIDTH,))
    shapes["embeddings.patch_embeddings.projection"] = (WIDTH, 3, PATCH, PATCH)
    weights = {f"{layer}layer_scale{n}.lambda1": random.uniform(0.5, 2, WIDTH) for n in (1, 2)}
    weights["embeddings.cls_token"] = random.normal(size=(1, 1, WIDTH))
    weights["embeddings.position_embeddings"] = random.normal(size=(1, 1 + GRID**2, WIDTH))
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(0, math.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    save_file({name: np.float32(w) for name, w in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "dinov2", "num_attention_heads": HEADS, **changes}
    (folder / "config.json").write_text(json.dumps(config))
    return {name.removeprefix(layer): array for name, array in weights.items()}


def plain_dinov2(weights, picture):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].reshape(-1, x.shape[1]).T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = ((picture / 255 - IMAGENET.mean) / IMAGENET.std).reshape(GRID, PATCH, GRID, PATCH, 3)
    x = x.transpose(0, 2, 4, 1, 3).reshape(GRID**2, -1)
    x = np.vstack(
        [weights["embeddings.cls_token"][0], linear(x, "embeddings.patch_embeddings.projection")]
    )
    x += weights["embeddings.position_embeddings"][0]
    roles = (
        linear(norm(x, "norm1"), f"attention.attention.{r}") for r in ("query", "key", "value")
    )
    q, k, v = (each.reshape(len(x), HEADS, -1).swapaxes(0, 1) for each in roles)
    attention = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
    y = np.hstack(attention @ v / attention.sum(axis=2, keepdims=True))
    x += linear(y, "attention.output.dense") * weights["layer_scale1.lambda1"]
    y = linear(norm(x, "norm2"), "mlp.fc1")
    y *= (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2
    x = norm(x + linear(y, "mlp.fc2") * weights["layer_scale2.lambda1"], "layernorm")
    return np.concatenate([x[0], x[1:].mean(axis=0), x[1:].std(axis=0)])


def test_dinov2_gives_the_plain_features_in_any_batch_and_takes_other_sizes(tmp_path):
    weights = write_dinov2(tmp_path)
    step = read_backbone(ModelSource(str(tmp_path))).predictor
    found = step.compile(1)(PICTURES)
    assert error_in(found, np.array([plain_dinov2(weights, each) for each in PICTURES])) < 0.05
    np.testing.assert_array_equal(step.compile(2)(PICTURES[2:3]), found[2:3])
    assert error_in(structs.replace(step, height=200, width=250).compile(1)(PICTURES), found) < 0.3


def test_a_dinov2_of_another_build_is_refused(tmp_path):
    write_dinov2(tmp_path, use_swiglu_ffn=True)
    with pytest.raises(InvalidInput, match="use_swiglu_ffn"):
        read_backbone(ModelSource(str(tmp_path)))
    write_dinov2(tmp_path)
    save_file({"other": np.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(DamagedModel, match="does not hold a DINOv2"):
        read_backbone(ModelSource(str(tmp_path)))


@pytest.mark.parametrize("bottleneck", [False, True])
def test_a_resnet_gives_the_plain_features_and_is_read_back(bottleneck):
    resnet, pictures = tiny_resnet(bottleneck), PICTURES[:, ::4, ::4].copy()
    step = resnet_backbone(resnet, 56, 56).predictor
    expected = plain_features(resnet, pictures)
    assert error_in(step.compile(1)(pictures), expected) < 0.1
    assert error_in(plain_features(read_resnet(step.graph.tobytes()), pictures), expected) < 0.05


def test_no_pair_of_a_resnets_codes_can_overflow_without_vnni():
    graph = read_model(resnet_backbone(tiny_resnet(), 32, 32).predictor.graph.tobytes()).graph
    kernels = [t for t in graph.initializer if t.data_type == t.INT8 and len(t.dims) == 4]
    assert len(kernels) == 13
    for kernel in kernels:
        codes = np.frombuffer(kernel.raw_data, np.int8).reshape(kernel.dims).astype(int)
        assert np.abs(codes[:, ::2] + codes[:, 1::2]).max() * 255 < 2**15


def test_a_grouped_convolution_is_the_sparse_plain_one_and_cannot_be_tuned():
    grouped, plain = tiny_resnet(bottleneck=True), tiny_resnet(bottleneck=True)
    kernel, bias, stride, _ = plain.stages[2][0].convs[1]
    kernel[:16, 16:] = kernel[16:, :16] = 0
    halves = np.concatenate([kernel[:16, :16], kernel[16:, 16:]])
    grouped.stages[2][0].convs[1] = Conv(halves, bias, stride, 2)
    step, pictures = resnet_backbone(grouped, 56, 56).predictor, PICTURES[:, ::4, ::4].copy()
    assert error_in(step.compile(1)(pictures), plain_features(plain, pictures)) < 0.1
    assert read_resnet(step.graph.tobytes()) is None


def test_models_share_a_backbone_until_the_last_has_gone(monkeypatch):
    step = resnet_backbone(tiny_resnet(), 40, 40).predictor
    opened, open_session = [], backbone_step.open_session
    monkeypatch.setattr(
        backbone_step, "open_session", lambda *a: opened.append(1) or open_session(*a)
    )
    runs = [structs.replace(step, graph=step.graph.copy()).compile(1) for _ in range(3)]
    assert len(opened) == 1
    del runs
    gc.collect()
    step.compile(1)
    assert len(opened) == 2
