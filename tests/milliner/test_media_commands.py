"""From a folder to answers: through the command line, the stored files and a real server."""

import base64
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

import milliner
from milliner.demo.digits import digit_demo
from milliner_models.engines.engine import native_engine
from milliner_models.engines.onnx.sessions import open_session
from milliner_models.importers.source import PINNED_REVISIONS
from milliner_models.inputs.media.batches import media_batch
from milliner_models.spec.description import Description
from milliner_models.spec.versioned import decode_versioned
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.convolution import Convolution
from milliner_models.steps.registry import read_description
from milliner_models.store import Store
from milliner_training.core.learner import Context
from milliner_training.core.wrappers import with_innermost
from milliner_training.pipeline.records.files import FORMAT
from milliner_training.pipeline.records.seen_rows import ROWS_FILE, SeenRows
from tests.support.backbones import dinov2, extractor
from tests.support.commands import fail, succeed
from tests.support.pictures import drawn, saved, stripes, turned, write_stripes
from tests.support.recordings import RATE, encode, noise
from tests.support.server import serving

HEIC = (Path(__file__).parent / "samples" / "upright-turned.heic").read_bytes()
QUICKLY = ["--set", "max_iter=40", "filters=8,16", "--budget", "600"]


def whistle(rising, seed):
    random = np.random.default_rng(seed)
    pitches = np.linspace(random.uniform(400, 600), random.uniform(1500, 2000), RATE // 3)
    phases = np.cumsum(pitches if rising else pitches[::-1]) * 2 * np.pi / RATE
    return 0.4 * np.sin(phases) + noise(1, 0.003, seed)[: len(phases)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds the folders `stripes` and `whistles`, and a store with a model of each."""
    home = tmp_path_factory.mktemp("media")
    write_stripes(home / "stripes")
    for rising, name in enumerate(("falling", "rising")):
        (home / "whistles" / name).mkdir(parents=True)
        for seed in range(12):
            (home / "whistles" / name / f"{seed}.wav").write_bytes(encode(whistle(rising, seed)))
    for name in ("stripes", "whistles"):
        train(home, name, name, *QUICKLY)
    return home


@pytest.fixture(scope="module")
def server(home):
    with serving(home / "store") as server:
        yield server


def train(home, folder, name, *options):
    trained = succeed("train", home / folder, "--name", name, "--store", home / "store", *options)
    assert trained["test"]["metrics"]["accuracy"]["value"] == 1
    return description_of(home, name, trained["version"])


def description_of(home, name, version=1):
    return read_description((home / "store" / name / str(version) / "model.json").read_bytes())


def steps_of(description, kind):
    return [step for step in description.predictor.walk() if isinstance(step, kind)]


def test_a_photo_gets_the_same_class_however_the_phone_was_held(server):
    photo = stripes(True, 99).resize((1200, 1200))
    files = [saved(photo, "JPEG"), *(turned(photo, turn) for turn in (3, 6, 8)), HEIC]
    for content in files:
        reply = server.post("/v1/models/stripes:predict", files={"file": ("a.jpg", content)})
        assert reply.json()["predictions"] == ["upright"]
    reply = server.post("/v1/models/stripes:predict", data=saved(stripes(False, 99), "WEBP"))
    assert reply.json()["predictions"] == ["lying"]


@pytest.mark.parametrize("kind", ["wav", "m4a", "webm"])
def test_a_phones_recording_is_classified_wherever_the_sound_is(server, kind):
    clips = [np.r_[noise(2, 0.003), whistle(rising, 99), noise(0.5, 0.003)] for rising in (1, 0)]
    instances = [{"b64": base64.b64encode(encode(clip, kind)).decode()} for clip in clips]
    assert server.predict("whistles", instances).json()["predictions"] == ["rising", "falling"]


def test_the_wrong_kind_of_file_is_a_400(server):
    for name, content, code in [
        ("stripes", encode(noise(1, 0.1)), "invalid_image"),
        ("whistles", saved(stripes(True, 0)), "invalid_audio"),
    ]:
        reply = server.post(f"/v1/models/{name}:predict", data=content)
        assert (reply.status_code, reply.json()["code"]) == (400, code)


def test_the_onnx_file_takes_samples_and_agrees_with_the_server(home, server):
    content = encode(whistle(True, 50))
    samples = media_batch([content], description_of(home, "whistles").input).values
    session = open_session(server.get("/v1/models/whistles/model.onnx").content, 1)
    labels, probabilities = session.run(["prediction", "probabilities"], {"audio": samples})
    served = server.post("/v1/models/whistles:predict", data=content).json()
    assert labels.tolist() == served["predictions"]
    np.testing.assert_allclose(probabilities, served["probabilities"], atol=1e-5)


def test_evaluate_scores_a_folder(home):
    scored = succeed("evaluate", "stripes", home / "stripes", "--store", home / "store")
    assert (scored["rows"], scored["metrics"]["accuracy"]["value"]) == (24, 1)


@pytest.mark.parametrize("name", ["stripes", "whistles"])
@pytest.mark.parametrize("part", ["head", "all"])
def test_a_network_starts_from_another(home, name, part):
    start = name if part == "head" else home / "store" / name / "1" / "model.json"
    options = ["--from", start, "--set", f"train={part}", "max_iter=30"]
    tuned, first = train(home, name, f"{name}-{part}", *options), description_of(home, name)
    before, after = (steps_of(model, Convolution)[0].weights for model in (first, tuned))
    assert np.array_equal(before, after) == (part == "head")
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.9


def test_what_the_starting_network_learned_from_is_not_tested_on(home):
    def tuned(name, each):
        folder, store = write_stripes(home / name, each), home / "store"
        options = {"start_from": "stripes", "settings": {"max_iter": 1, "train": "head"}}
        return milliner.train(folder, name=name, store=store, **options).notes[-1]

    def record(name):
        content = (home / "store" / name / "1" / ROWS_FILE).read_bytes()
        return decode_versioned(content, SeenRows, FORMAT, ROWS_FILE)

    assert "from 24 of these examples, which flatters the scores" in tuned("same", each=12)
    assert "had learned some" in (home / "store" / "same" / "1" / "report.html").read_text()
    assert "the test set is drawn from the other 16" in tuned("grown", each=20)
    tested = record("grown").tested
    assert len(tested) == 8 and not np.isin(tested, record("stripes").seen).any()


def test_a_head_is_trained_on_an_imported_onnx_extractor(home, server):
    (home / "edges.onnx").write_bytes(extractor(rows=1).SerializeToString())
    succeed("import", home / "edges.onnx", "--name", "edges", "--store", home / "store")
    first = train(home, "stripes", "on-edges", "--from", "edges")
    again = train(home, "stripes", "again", "--from", "on-edges:1", "--model", "mlp")
    assert np.array_equal(*(steps_of(model, Backbone)[0].graph for model in (first, again)))


def test_training_shows_a_backbone_each_picture_once(home, monkeypatch):
    compile_, seen = Backbone.compile, []

    def watched(step, threads):
        run = compile_(step, threads)
        if type(step) is Backbone:  # publishing checks the stored file
            return run
        return lambda pictures: seen.extend(map(bytes, pictures)) or run(pictures)

    monkeypatch.setattr(Backbone, "compile", watched)
    (home / "once.onnx").write_bytes(extractor(rows=1).SerializeToString())
    start = str(home / "once.onnx")
    milliner.train(home / "stripes", name="once", store=home / "store", start_from=start)
    assert len(seen) == len(set(seen)) > 24


def test_a_start_that_cannot_serve_is_explained(home):
    def refusal(*options):
        return fail("train", home / "stripes", "--name", "x", "--store", home / "store", *options)

    assert "takes audio input; the folder holds pictures" in refusal("--from", "whistles")
    assert "Did you mean 'stripes'" in refusal("--from", "stripe")
    assert "no model file" in refusal("--from", "gone/model.json")
    assert "keeps that model's input size" in refusal("--from", "stripes", "--set", "size=16")


def test_auto_puts_photos_on_the_pretrained_backbone(tmp_path):
    dinov2()
    write_stripes(tmp_path / "photos", each=4, side=128)
    model = train(tmp_path, "photos", "photos", "--set", "size=64")
    assert steps_of(model, Backbone)[0].features == (384, 384, 384)
    train(tmp_path, "photos", "photos")
    for version in (1, 2):
        origin = Store(tmp_path / "store").manifest("photos", version).origin
        assert origin["revision"] == PINNED_REVISIONS[origin["backbone"].removeprefix("hf:")]
    with serving(tmp_path / "store") as server:
        reply = server.post("/v1/models/photos:predict", data=turned(stripes(True, 99, 128), 6))
    assert reply.json()["predictions"] == ["upright"]


def test_the_demo_reads_digits_drawn_with_a_finger():
    dataset, learner = digit_demo()
    quicker = with_innermost(learner, lambda network: structs.replace(network, max_iter=4))
    predictor = quicker.fit(dataset.examples, Context()).predictor
    run = native_engine(
        Description(input=dataset.input, output=dataset.output, predictor=predictor)
    )
    for style in [
        {},
        {"paper": (0, 0, 0, 0), "place": (230, 10), "size": 110, "pen": 12},
        {"ink": "white", "paper": "navy", "canvas": (1170, 1500), "size": 900, "pen": 9},
    ]:
        drawings = media_batch([drawn(digit, **style) for digit in range(10)], dataset.input)
        assert run(drawings.values).prediction.tolist() == list(range(10))
