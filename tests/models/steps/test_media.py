import json
from pathlib import Path

import matplotlib
import msgspec
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from safetensors.numpy import load_file

from milliner_models.engines.engine import native_engine, onnx_engine
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.importers.backbone import backbone_from_onnx, is_backbone, read_backbone
from milliner_models.importers.source import ModelSource
from milliner_models.inputs.media.batches import media_batch
from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import Graph
from milliner_models.spec.schema import ImageInput
from milliner_models.store.publishing import checked_files
from milliner_training.data.media.sound import log_mel_for
from tests.support.backbones import KERNEL, RESNET, extractor, resnet

PICTURES = np.random.default_rng(1).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)


def tone(hertz, rate=16_000):
    return np.sin(2 * np.pi * hertz / rate * np.arange(rate)).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_both_engines_give_the_same_log_mel(rate):
    noise = np.random.default_rng(0).normal(0, 0.1, rate)
    clips = np.float32([tone(440, rate), noise, np.zeros(rate), noise / 1e4])
    step, graph = log_mel_for(rate), Graph()
    graph.output("y", step.to_onnx(graph, graph.input("x", np.float32, [None, rate])), [None] * 3)
    (exported,) = open_session(graph.build({}), 1).run(None, {"x": clips})
    native = step.compile(1)(clips)
    assert native.shape == (4, *step.check((rate,)))
    np.testing.assert_allclose(exported, native, atol=3e-7)
    np.testing.assert_allclose(step.kernel(np.float32)(clips), native, atol=1e-3)
    assert step.compile(1)(clips[:0]).shape == (0, *native.shape[1:])


def test_log_mel_follows_pitch_and_ignores_volume():
    low, high, quiet = log_mel_for(16_000).compile(1)(
        np.stack([tone(300), tone(3000), tone(300) / 100])
    )
    assert low[5].argmax() < high[5].argmax()
    np.testing.assert_allclose([low.min(), low.max()], [-1, 1], atol=1e-3)
    np.testing.assert_allclose(quiet, low, atol=1e-3)


@pytest.mark.parametrize(
    "change", [{"frame": 300}, {"hop": 0}, {"floor": 0.0}, {"filters": np.ones((3, 3))}]
)
def test_a_wrong_log_mel_is_refused(change):
    with pytest.raises(DamagedModel):
        msgspec.structs.replace(log_mel_for(16_000), **change).check((16_000,))


@pytest.mark.parametrize(
    "style", [{}, {"rows": 1}, {"channels_last": True}, {"opset": 9}, {"opset": 23}]
)
def test_any_onnx_extractor_becomes_a_backbone(style):
    description = backbone_from_onnx(extractor(**style).SerializeToString(), "-1..1")
    windows = sliding_window_view(PICTURES / 127.5 - 1, (3, 3), axis=(1, 2))
    expected = np.maximum(np.einsum("nyxcij,fcij->nyxf", windows, KERNEL), 0).mean(axis=(1, 2))
    np.testing.assert_allclose(native_engine(description)(PICTURES).prediction, expected, 1e-4)
    checked_files(description, PICTURES)


def test_a_backbone_takes_small_grey_pictures():
    wide = backbone_from_onnx(extractor().SerializeToString())
    small = msgspec.structs.replace(wide, input=ImageInput(8, 10, 1))
    run = onnx_engine(to_onnx(small), small.input, small.output)
    expected = native_engine(wide)(np.full((1, 32, 32, 3), 90, np.uint8)).prediction
    np.testing.assert_allclose(run(np.full((1, 8, 10, 1), 90, np.uint8)).prediction, expected, 1e-4)


def test_external_data_is_refused_in_a_file_and_in_a_description(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights").write_bytes(KERNEL.tobytes())
    model = extractor(opset=21)
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    with pytest.raises(DamagedModel, match="external data"):
        backbone_from_onnx(model.SerializeToString())

    good = backbone_from_onnx(extractor().SerializeToString())
    graph = np.frombuffer(model.SerializeToString(), np.uint8)
    bad = msgspec.structs.replace(good.predictor, graph=graph)
    for use in (native_engine, to_onnx):
        with pytest.raises(DamagedModel, match="external data"):
            use(Description(input=good.input, output=good.output, predictor=bad))


def test_what_is_no_picture_extractor_is_named():
    with pytest.raises(InvalidInput, match=r"x is float32 \[8, 3, 32, 32\]"):
        backbone_from_onnx(extractor(rows=8).SerializeToString())
    with pytest.raises(DamagedModel, match="not an ONNX model"):
        backbone_from_onnx(b"not a model")


def test_the_resnet_recognises_a_photo_with_its_own_last_layer():
    description, source = resnet(), ModelSource(RESNET)
    assert is_backbone(json.loads(source.path("config.json").read_bytes()))
    photo = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg").read_bytes()
    pixels = media_batch([photo], description.input).values
    weights = load_file(source.path("model.safetensors"))
    features = native_engine(description)(pixels).prediction[0, :512]
    likeliest = (weights["fc.weight"] @ features + weights["fc.bias"]).argsort()[-3:]
    bow_tie, military_uniform = 457, 652
    assert {bow_tie, military_uniform} < set(likeliest)


@pytest.mark.parametrize(
    ("architecture", "error", "message"),
    [("resnet50d", InvalidInput, "is a resnet50d"), ("resnet18", DamagedModel, "does not hold")],
)
def test_other_timm_models_are_named(tmp_path, architecture, error, message):
    settings = {"input_size": [3, 224, 224], "mean": [0, 0, 0], "std": [1, 1, 1]}
    config = {"architecture": architecture, "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(error, match=message):
        read_backbone(ModelSource(tmp_path))
