"""Folders as people really keep them -> datasets and learners."""

import shutil
import wave

import numpy as np
import pytest
from PIL import Image

from milliner_models.errors import InvalidInput, Refused, TooLarge
from milliner_models.importers import source
from milliner_models.jit import clock
from milliner_models.spec.schema import AudioInput, Classification, ImageInput
from milliner_models.store import Store
from milliner_training.core.learner import Context
from milliner_training.core.splits import hold_out
from milliner_training.data.media import decoding
from milliner_training.data.media.class_folders import folder_to_learn
from milliner_training.data.media.reading import read_dataset
from milliner_training.data.media.sound import input_for
from milliner_training.learners.media import learners
from milliner_training.learners.media.augmentation import draw_pictures, vary_recordings
from milliner_training.learners.networks.cnn import CNN
from milliner_training.pipeline.media.augmentation_preview import preview_augmentation
from milliner_training.pipeline.media.planning import plan_folder
from milliner_training.pipeline.planning import read_labelled
from tests.support.pictures import saved, stripes, write_stripes
from tests.support.recordings import encode, noise


@pytest.fixture
def folder(tmp_path):
    return write_stripes(tmp_path / "stripes", each=6)


def plan(folder, kind="auto", inherit=None, say=print, augment=True, previewing=False, **settings):
    store = Store(folder.parent / "store")
    files = folder_to_learn(folder, inherit and inherit[1])
    choices = {"kind": kind, "settings": settings, "start_from": None, "augment": augment}
    return plan_folder(
        files, **choices, store=store, inherit=inherit, say=say, previewing=previewing
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_every_file_that_is_not_read_is_listed(folder):
    clean, _ = plan(folder)
    png = saved(stripes(True, 0))
    unread = {
        "lying/0cut.png": png[:200],
        "lying/empty.jpg": b"",
        "upright/print.eps": saved(stripes(True, 0), "EPS"),
        "upright/notes.txt": b"hello",
        "loose.png": png,
        "broken/only.png": png[:200],
    }
    clutter = ["lying/.DS_Store", "lying/Thumbs.db", "__MACOSX/lying/0.png", "lying/._0.png"]
    for name, content in (unread | dict.fromkeys(clutter, b"junk")).items():
        write(folder / name, content)
    (folder / "upright" / "gone.png").symlink_to("nowhere")
    (folder / "upright" / "loop").symlink_to(folder / "upright")

    dataset, _ = plan(folder)
    notes = " ".join(dataset.notes)
    assert all(name in notes for name in [*unread, "upright/gone.png", "'broken'"])
    assert not any(name in notes for name in clutter)
    assert dataset.output.classes == ("lying", "upright")
    assert dataset.examples.X.dtype == np.uint8
    assert np.array_equal(dataset.examples.X, clean.examples.X)
    assert np.array_equal(dataset.examples.y, clean.examples.y)


def test_class_names_stay_text_and_are_composed(folder):
    (folder / "lying").rename(folder / "007")
    (folder / "upright").rename(folder / "cafe\u0301")
    assert plan(folder)[0].output.classes == ("007", "caf\u00e9")


def test_a_retrain_keeps_the_input_and_the_class_order(folder):
    input = ImageInput(20, 24, 1)
    dataset, _ = plan(folder, inherit=(input, Classification("class", ("Upright", "gone"))))
    assert (dataset.input, dataset.output.classes) == (input, ("Upright", "gone", "lying"))
    assert dataset.examples.y.tolist() == [2] * 6 + [0] * 6
    assert "'gone'" in dataset.notes[-1]


def test_copies_are_never_on_both_sides_of_a_split(folder):
    for path in list(folder.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    examples = plan(folder)[0].examples
    learn, test = (
        {row.tobytes() for row in examples.X[rows]} for rows in hold_out(examples, 0.2, 0)
    )
    assert test and not learn & test


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.png"], "no sub-folders"),
        (["cats/a.png", "cats/b.png"], "at least two classes"),
        (["train/a.png", "test/b.png"], "splits, not classes"),
        (["cats/a.eps", "dogs/b.eps"], "neither readable pictures"),
    ],
)
def test_a_folder_of_another_layout_is_explained(tmp_path, files, message):
    for name in files:
        write(tmp_path / "data" / name, saved(stripes(True, 0), name[-3:]))
    with pytest.raises(InvalidInput, match=message):
        plan(tmp_path / "data")


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"kind": "forest"}, "is for tables"),
        ({"seconds": "2"}, "does not apply to pictures"),
        ({"size": "1"}, "size"),
        ({"train": "head"}, "--from"),
        ({"max_itr": "1"}, "Did you mean 'max_iter'"),
    ],
)
def test_a_wrong_choice_is_explained(folder, choices, message):
    with pytest.raises(InvalidInput, match=message):
        plan(folder, **choices)


def test_too_much_to_hold_is_refused_before_reading(folder, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_EXAMPLE_BYTES", 1000)
    with pytest.raises(TooLarge, match="--set size="):
        plan(folder)


def test_the_input_follows_the_pictures(tmp_path):
    for seed in range(4):
        grey = stripes(True, seed).convert("L").convert("RGB").resize((200, 100))
        write(tmp_path / "data" / str(seed % 2) / f"{seed}.jpg", saved(grey, "JPEG"))
    assert plan(tmp_path / "data", "cnn")[0].input == ImageInput(32, 64, 1)
    assert plan(tmp_path / "data", "cnn", size="20")[0].input == ImageInput(10, 20, 1)
    assert plan(tmp_path / "data", fit="ink")[0].input == ImageInput(28, 28, 1, "ink")


def test_photos_without_a_network_train_a_cnn_and_say_so(tmp_path, monkeypatch):
    def unreachable(*_):
        raise source.Unreachable("Cannot download it.")

    monkeypatch.setattr(source, "_download", unreachable)
    said = []
    _, learner = plan(write_stripes(tmp_path / "data", each=2, side=128), say=said.append)
    assert isinstance(learner.learner, CNN)
    assert "Cannot download it. Training a cnn from nothing" in " ".join(said)


def test_a_preview_of_photos_fetches_no_backbone(tmp_path, monkeypatch):
    monkeypatch.delattr(source, "_download")
    dataset, _ = plan(write_stripes(tmp_path / "data", each=2, side=128), previewing=True)
    assert dataset.input == ImageInput(224, 224, 3, "crop")


@pytest.fixture
def hisses(tmp_path):
    def make(kind):
        for seed in range(4):
            content = encode(noise(0.9, 0.1, seed), kind)
            write(tmp_path / "hisses" / str(seed % 2) / f"{seed}.wav", content)
        return tmp_path / "hisses"

    return make


def test_the_rate_follows_what_the_recordings_hold(hisses):
    assert plan(hisses("m4a"))[0].input == AudioInput(16_000, 16_000, True)
    assert plan(hisses(("wav", "pcm_s16le", 8000, "mono")))[0].input == AudioInput(8000, 8000, True)


def test_one_clipped_recording_among_many_does_not_raise_the_rate():
    low, high = (np.sin(np.arange(8000) * step) for step in (0.3, 2.5))
    assert input_for([low] * 99 + [low.clip(-0.98, 1)]).sample_rate == 8000
    assert input_for([low.clip(-0.98, 1)]).sample_rate == 16_000
    assert input_for([low] * 99 + [high]).sample_rate == 16_000


def test_scoring_reads_by_the_models_schema_and_reports_what_it_cannot(folder):
    input, output = ImageInput(8, 8, 1), Classification("class", ("upright", "other", "lying"))
    write(folder / "lying" / "bad.png", b"?")
    examples = read_labelled(folder, input, output, None, notes := [])
    assert examples.X.shape == (12, 8, 8, 1) and examples.y.tolist() == [2] * 6 + [0] * 6
    assert "lying/bad.png" in " ".join(notes)
    with pytest.raises(InvalidInput, match=r"'lying' .* not among the model's classes"):
        read_labelled(folder, input, Classification("class", ("upright", "other")), None, [])


@pytest.mark.parametrize("augment", [True, False])
def test_only_the_rows_trained_on_are_augmented(folder, monkeypatch, augment):
    drawn_from = []
    monkeypatch.setattr(
        learners, "draw_pictures", lambda X: drawn_from.append(X) or draw_pictures(X)
    )
    dataset, learner = plan(folder, "mlp", augment=augment, max_iter=1)
    before, learn = dataset.examples.X.copy(), dataset.examples.take(slice(2, 10))
    learner.fit(learn, Context(validation=dataset.examples.take(slice(2))))
    assert [X is learn.X for X in drawn_from] == [True] * augment
    assert np.array_equal(dataset.examples.X, before)


def test_a_changed_picture_is_near_its_original():
    X = np.zeros((1, 40, 30, 3), np.uint8)
    X[:, 12:28, 9:21] = (255, 100, 0)
    changed = draw_pictures(X, fraction=1)(np.zeros(50, int), np.random.default_rng(0))
    assert len({picture.tobytes() for picture in changed}) == 50
    assert (changed[:, 20, 15] == (255, 100, 0)).all() and not changed[:, [0, -1]].any()
    assert np.allclose(changed.mean(axis=(1, 2, 3)), X.mean(), rtol=0.3)


def test_a_changed_recording_varies_in_pitch_time_and_noise():
    X = np.pad(np.sin(np.arange(4000, dtype=np.float32) * np.pi / 8), 2000)[None]
    changed = vary_recordings(8000, 8000)(X.repeat(50, 0), np.random.default_rng(0))
    pitches = abs(np.fft.rfft(changed)).argmax(axis=1) / 500
    assert 0.84 < pitches.min() < 0.9 and 1.1 < pitches.max() < 1.16
    assert np.ptp((abs(changed) > 0.35).argmax(axis=1)) > 800
    assert changed[:, :500].std(axis=1).min() > 0


def test_a_preview_shows_originals_beside_copies_and_overwrites_nothing(folder, hisses, tmp_path):
    dataset, _ = plan(folder)
    (sheet,) = preview_augmentation(dataset, tmp_path / "preview")
    assert Image.open(sheet).width > 8 * 128
    with pytest.raises(Refused, match="exists already"):
        preview_augmentation(dataset, tmp_path / "preview")

    clips = preview_augmentation(plan(hisses("wav"))[0], tmp_path / "preview")
    assert len({clip.read_bytes() for clip in clips}) == 16
    with wave.open(str(clips[1])) as recording:
        assert recording.getnframes() == recording.getframerate() == 16_000


def test_a_deadline_leaves_a_sample_of_each_class_read(tmp_path):
    files, input = folder_to_learn(write_stripes(tmp_path, each=14, side=8)), ImageInput(8, 8, 3)
    whole, late = read_dataset(files, input, None), read_dataset(files, input, None, clock.now())
    assert (late.examples.y.tolist(), late.unread, late.notes) == ([0] * 10 + [1] * 10, 8, [])
    assert {x.tobytes() for x in late.examples.X[:10]} < {
        x.tobytes() for x in whole.examples.X[:14]
    }
