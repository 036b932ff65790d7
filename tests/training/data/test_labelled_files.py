"""Split folders, tables of file names, and copies among the files."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageEnhance

import milliner
from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.importers.vision.calibration import made_up_pictures
from milliner_models.spec.schema import Multilabel, Regression, TableInput
from milliner_models.store import Store
from milliner_training.core.options import Options
from milliner_training.pipeline.planning import plan
from tests.support.backbones import extractor
from tests.support.commands import succeed
from tests.support.pictures import saved, stripes
from tests.support.recordings import RATE, encode, noise

SCENES = made_up_pictures(40, 72).transpose(0, 2, 3, 1).astype(np.uint8)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_classes(pattern, seeds, names=("lying", "upright")):
    for upright, name in enumerate(names):
        for seed in seeds:
            path = pattern.parent / f"{seed}.png"
            write(type(path)(str(path).replace("*", name)), saved(stripes(upright, seed, 16)))


def dataset_of(data, test=None, **options):
    store = Store(data.parent / "store")
    return plan(data, Options(name="m", model="linear", **options), store, print, test=test)[0]


@pytest.mark.parametrize(
    ("learned", "tested"),
    [
        (["train/*"], "test/*"),
        (["training_set/*"], "test_set/*"),
        (["Train/*"], "Validation/*"),
        (["train/*", "val/*"], "test/*"),
        (["seg_train/seg_train/*"], "seg_test/seg_test/*"),
        (["archive/train2017/*"], "archive/val2017/*"),
        (["*/train"], "*/test"),
    ],
)
def test_splits_are_found_under_their_usual_names(tmp_path, learned, tested):
    for number, part in enumerate([*learned, tested]):
        write_classes(tmp_path / "data" / part / "_", range(10 * number, 10 * number + 3))
    dataset = dataset_of(tmp_path / "data")
    assert dataset.output.classes == ("lying", "upright")
    assert (len(dataset.examples), dataset.test.y.tolist()) == (6 * len(learned), [0] * 3 + [1] * 3)


def test_a_train_is_a_class_beside_a_bus_and_spellings_are_merged(tmp_path):
    write_classes(tmp_path / "data/*/_", range(3), ("train", "Bus"))
    write_classes(tmp_path / "data/*/_", range(3, 5), ("train", "bus "))
    dataset = dataset_of(tmp_path / "data")
    assert (dataset.output.classes, dataset.test) == (("Bus", "train"), None)


def test_a_test_folder_without_labels_is_not_used(tmp_path):
    write_classes(tmp_path / "data/train/*/_", range(3))
    write_classes(tmp_path / "data/test/unknown/_", range(5, 8))
    dataset = dataset_of(tmp_path / "data")
    assert dataset.test is None and "test/ is not used" in " ".join(dataset.notes)


@pytest.fixture
def table(tmp_path):
    """Its pictures are in images/, where nothing in the table says that they are."""
    rows = []
    for row in range(40):
        write(tmp_path / "images" / f"{row:03}.png", saved(stripes(row % 2, row, 16)))
        tags = ";".join(tag for tag, step in (("odd", 2), ("third", 3)) if row % step)
        kind = ("lying", "upright")[row % 2]
        rows.append({"file": f"{row:03}.png", "kind": kind, "tags": tags, "size": row / 3})
    return pl.DataFrame(rows).with_columns(farm=pl.int_range(40) // 4)


def saved_table(table, tmp_path):
    table.write_csv(tmp_path / "labels.csv")
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    "spell",
    ["{:03}.png", "images/{:03}.png", ".\\Images\\{:03}.PNG", "{}", "/old/images/{:03}.png"],
)
def test_a_tables_files_are_found_however_they_are_written(table, tmp_path, spell):
    table = table.select("kind", file=pl.Series([spell.format(row) for row in range(40)]))
    dataset = dataset_of(saved_table(table, tmp_path), target="kind")
    assert np.array_equal(dataset.examples.X[7], stripes(1, 7, 16))
    assert dataset.examples.y.tolist() == [0, 1] * 20


def test_a_table_gives_several_labels_or_a_number_and_groups(table, tmp_path):
    path = saved_table(table, tmp_path)
    tagged = dataset_of(path, target="tags", files="file")
    assert tagged.output == Multilabel(("odd", "third"))
    assert tagged.examples.y[:4].tolist() == [[0, 0], [1, 1], [0, 1], [1, 0]]
    sized = dataset_of(path, target="size", group="farm")
    assert isinstance(sized.output, Regression) and len(set(sized.examples.groups)) == 10
    assert isinstance(dataset_of(path, target="kind", files="none").input, TableInput)


def test_missing_files_are_named(table, tmp_path):
    path = saved_table(table.select("file", "kind"), tmp_path)
    (tmp_path / "images" / "005.png").unlink()
    assert "005.png (line 7)" in " ".join(dataset_of(path, target="kind").notes)
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(MillinerError, match="None of the files in 'file'"):
        dataset_of(path, target="kind")


def test_a_table_trains_scores_and_predicts_and_the_report_names_its_mistakes(table, tmp_path):
    store = ["--store", tmp_path / "store"]
    table = table.select("file", "kind")
    wrong = table[30:].with_columns(kind=pl.Series(["upright", *table["kind"][31:]]))
    wrong.write_csv(test := tmp_path / "later.csv")
    path = saved_table(table[:30], tmp_path)
    command = ["train", path, "--target=kind", "--name=m", "--test", test, "--set", "max_iter=40"]
    assert succeed(*command, *store)["test"]["metrics"]["accuracy"]["value"] == 0.9
    assert "030.png (line 2)" in (tmp_path / "store/m/1/report.html").read_text()
    assert succeed("evaluate", "m", test, *store)["metrics"]["accuracy"]["value"] == 0.9
    succeed("predict", "m", test, "-o", tmp_path / "out.csv", *store)
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].equals(table["kind"][30:])


def test_the_report_names_the_line_of_each_of_a_tables_mistakes(tmp_path):
    x = np.arange(600)
    pl.DataFrame({"x": x % 50, "y": np.where((x % 50 < 25) ^ (x % 7 == 0), "a", "b")}).write_csv(
        path := tmp_path / "t.csv"
    )
    options = {"model": "linear", "group": "none", "store": tmp_path}
    accuracy = milliner.train(path, "y", name="m", **options).test.metrics["accuracy"].value
    cells = (tmp_path / "m/1/report.html").read_text().split('dir="auto">line ')[1:]
    rows = np.array([int(cell.partition("<")[0]) - 2 for cell in cells])
    assert len(rows) == round(120 * (1 - accuracy)) > 10
    assert (rows % 7 == 0).mean() > 0.7


def shot(scene, seed):
    """As from a hand that moves a little."""
    random = np.random.default_rng(seed)
    left, top = random.integers(1, 7, 2).tolist()
    image = Image.fromarray(SCENES[scene]).rotate(random.uniform(-1, 1), Image.Resampling.BILINEAR)
    image = image.crop((left, top, left + 64, top + 64))
    return saved(ImageEnhance.Brightness(image).enhance(random.uniform(0.9, 1)), "JPEG")


def families(dataset):
    """The names' first numbers, in each group."""
    names = [name.rpartition("/")[2].partition("x")[0] for name in dataset.names]
    groups = dataset.examples.groups
    return [{names[row] for row in np.flatnonzero(groups == group)} for group in set(groups)]


def test_a_burst_stays_together_and_out_of_a_given_test_set(tmp_path):
    for scene in range(12, 40):
        for take in range(3 if scene < 28 else 1):
            split = "test" if scene >= 28 or ((scene, take) < (14, 0) and not take) else "train"
            path = tmp_path / "data" / split / "ab"[scene % 2] / f"{scene}x{take}.jpg"
            write(path, shot(scene, take))
    dataset = dataset_of(tmp_path / "data")
    assert sorted(map(len, families(dataset))) == [1] * 16
    assert len(dataset.test) == 12 and "12x0.jpg" in " ".join(dataset.notes)
    whole = dataset_of(tmp_path / "data", group="none")
    assert (len(whole.test), whole.examples.groups) == (14, None)


def test_pictures_from_a_fixed_camera_are_not_copies(tmp_path):
    for row in range(40):
        frame = SCENES[30].copy()
        frame[row, row] = 255 * (row % 2)
        write(tmp_path / "data" / "ab"[row % 2] / f"{row}.png", saved(frame))
    assert dataset_of(tmp_path / "data").examples.groups is None


def test_one_picture_in_several_classes_is_named_as_a_conflict(tmp_path):
    write_classes(tmp_path / "data/*/_", range(6))
    shutil.copy(tmp_path / "data/lying/2.png", tmp_path / "data/upright/odd.png")
    notes = " ".join(dataset_of(tmp_path / "data").notes)
    assert "Conflicting labels" in notes and "lying/2.png = upright/odd.png" in notes


@pytest.mark.parametrize(("name", "step"), [("{}x{}.wav", 0.4), ("{}x-{}.wav", 1.0)])
def test_cuts_that_overlap_or_are_named_as_parts_stay_together(tmp_path, name, step):
    for recording in range(8):
        whole = noise(3, 0.1, recording)
        for cut in range(3):
            clip = whole[round(cut * step * RATE) :][:RATE] / (1 + cut)
            write(
                tmp_path / "data" / "ab"[recording % 2] / name.format(recording, cut), encode(clip)
            )
    assert sorted(map(len, families(dataset_of(tmp_path / "data")))) == [1] * 8


def test_files_that_all_come_out_blank_are_refused_with_the_cause(tmp_path):
    for row in range(8):
        wide = np.zeros((100, 300), np.uint8)
        wide[row, : 10 + row] = 255
        write(tmp_path / "data" / "ab"[row % 2] / f"{row}.png", saved(wide))
    with pytest.raises(InvalidInput, match="fit=stretch"):
        dataset_of(
            tmp_path / "data",
            settings={"fit": "crop", "size": 8},
            start_from=extractor_at(tmp_path),
        )


def extractor_at(folder):
    write(path := folder / "edges.onnx", extractor().SerializeToString())
    return str(path)
