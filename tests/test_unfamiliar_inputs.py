"""`unfamiliar_input`, and a long recording's windows, through every interface."""

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_client import Client
from milliner_models.engines.onnx.sessions import open_session
from milliner_training.learners.familiarity.clusters import fit_distance
from milliner_training.learners.familiarity.limits import bounds_for
from tests.support.commands import succeed
from tests.support.pictures import quarters, saved, stripes, write_stripes
from tests.support.recordings import RATE, encode, noise, spoken
from tests.support.server import serving

CLASSES = ("falling", "rising")


def whistle(rising, seed, before=0.0, after=0.0):
    """Half a second, amid faint noise."""
    random = np.random.default_rng(seed)
    pitches = np.linspace(random.uniform(400, 600), random.uniform(1500, 2000), RATE // 2)
    tone = 0.4 * np.sin(np.cumsum(pitches if rising else pitches[::-1]) * 2 * np.pi / RATE)
    samples = np.pad(tone, (round(before * RATE), round(after * RATE)))
    return np.float32(samples + random.normal(0, 0.003, len(samples)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    home = tmp_path_factory.mktemp("unfamiliar")
    for rising, name in enumerate(CLASSES):
        (home / "whistles" / name).mkdir(parents=True)
        for seed in range(16):
            sound = whistle(rising, seed + 50 * rising, seed / 8, 0.5)
            (home / "whistles" / name / f"{seed}.wav").write_bytes(encode(sound))
    things = ["my card", "the parcel", "our order", "this bill", "a refund", "the login"]
    moods = {"late": "is late again|has not come|is overdue", "fine": "came today|is here|is good"}
    rows = [
        {"message": f"{greeting} {thing} {words}", "mood": mood}
        for greeting in ("Hello,", "Hi there,", "Dear team,")
        for thing in things
        for mood, phrases in moods.items()
        for words in phrases.split("|")
    ]
    for name, data, options in (
        ("stripes", write_stripes(home / "stripes", 24), {"settings": {"max_iter": 30}}),
        ("whistles", home / "whistles", {"settings": {"seconds": 1}}),
        ("moods", pl.DataFrame(rows), {"target": "mood", "model": "linear"}),
    ):
        milliner.train(data, name=name, store=home / "store", **options)
    return home / "store"


@pytest.fixture(scope="module")
def server(store):
    with serving(store) as server:
        yield server


@pytest.fixture
def client(server):
    return Client(server.url)


def cases(name):
    """The input's name, one that is familiar, and some that are not."""
    if name == "stripes":
        blank = np.zeros((50, 40, 3), np.uint8)
        return "image", [saved(each) for each in (stripes(1, 99), blank, blank + 200, quarters())]
    if name == "whistles":
        sounds = whistle(1, 99, 1, 1), noise(2, 0.001), np.zeros(RATE)
        return "audio", [*map(encode, sounds), spoken("Please call me back tomorrow")]
    return "message", ["Hello, the parcel is late", "Wie spät ist es jetzt?", "qwzx 9981 ☃"]


@pytest.mark.parametrize("name", ["stripes", "whistles", "moods"])
def test_what_is_unlike_the_examples_gets_a_warning_everywhere(
    store, server, client, name, tmp_path
):
    field, examples = cases(name)
    expected = [(row, field, "unfamiliar_input") for row in range(1, len(examples))]
    answers = [
        milliner.load(name, store=store, engine=e).predict(examples) for e in ("native", "onnx")
    ]
    for answer in (*answers, client.predict(name, examples)):
        assert [(each.row, each.field, each.code) for each in answer.warnings] == expected

    data = tmp_path / "data"
    if name == "moods":
        pl.DataFrame({field: examples}).write_csv(data := tmp_path / "data.csv")
    else:
        data.mkdir()
        for row, content in enumerate(examples):
            (data / str(row)).write_bytes(content)
    for source in (["--store", store], ["--url", server.url]):
        result = succeed("predict", name, data, "-o", tmp_path / "out.csv", "--unfamiliar", *source)
        assert [each["rows"] for each in result["warnings"]] == [len(expected)]
        flags = pl.read_csv(tmp_path / "out.csv")["unfamiliar"].to_list()
        assert flags == [False] + [True] * len(expected)


def test_the_exported_file_has_the_test(store):
    session = open_session((store / "stripes/1/model.onnx").read_bytes(), 1)
    pictures = np.stack([np.asarray(stripes(0, 99, 64)), np.full((64, 64, 3), 9, np.uint8)])
    (found,) = session.run(["unfamiliarity"], {"image": pictures})
    assert (found > 1).tolist() == [[False], [True]]


def test_a_long_recording_is_heard_throughout_with_an_answer_for_each_window(store, client):
    samples = np.concatenate([whistle(1, 90, 7, 2), whistle(0, 91, 3, 1) / 2])
    samples[RATE] = 1  # a click is the loudest moment
    local = milliner.load("whistles", store=store).predict([encode(samples)], windows=True)
    assert client.predict("whistles", [encode(samples)], windows=True).windows == local.windows
    (windows,) = local.windows
    assert (windows[0]["start"], windows[-1]["end"], local.warnings) == (0, 14, [])
    assert sum(window["weight"] for window in windows) == pytest.approx(1, abs=0.01)
    heard = {window["start"]: window["prediction"] for window in windows}
    assert (local.predictions, heard[7], heard[12.5]) == (["rising"], "rising", "falling")

    session = open_session((store / "whistles/1/model.onnx").read_bytes(), 1)
    (found,) = session.run(["probabilities"], {"audio": samples[None]})
    np.testing.assert_allclose(found, local.probabilities, atol=0.01)


def test_evaluate_scores_the_answers_that_long_recordings_are_given(store, tmp_path):
    files = []
    for rising, name in enumerate(CLASSES):
        (tmp_path / name).mkdir()
        files.append(tmp_path / name / "both.wav")
        files[-1].write_bytes(
            encode(np.concatenate([whistle(n, 7 + rising, 1, 1) for n in (0, 1, 1)]))
        )
    chances = np.diag(milliner.load("whistles", store=store).predict(files).probabilities)
    cost = milliner.evaluate("whistles", tmp_path, store=store).cost.value
    assert cost == pytest.approx(-np.log(chances).mean(), rel=1e-3)


@pytest.mark.parametrize("count", [6, 30, 300])
def test_no_example_can_be_read_from_a_distance(count):
    """Not even an outlier, or a subject with many examples."""
    X = np.random.default_rng(count).normal(size=(count + 20, 200))
    X[0] *= 30
    X[count:] = X[1] + X[count:] / 100
    step = fit_distance(X, np.r_[:count, [1] * 20])

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    stored = unit(np.vstack([step.centres, step.directions.T]) + 1e-9)
    assert np.abs(stored @ unit(X).T).max() < 0.9
    assert np.linalg.norm(X[:, None] - step.centres, axis=2).min() > 0.5 * 200**0.5


@pytest.mark.parametrize("count", [10, 40, 150, 1000])
def test_few_of_a_models_own_inputs_pass_a_limit(count):
    random = np.random.default_rng(0)
    limits = [bounds_for(random.normal(size=count), 0.02).limit for _ in range(200)]
    assert 0.005 < (random.normal(size=(500, 1)) > limits).mean() < 0.03
