import fcntl
import json
import shutil
from pathlib import Path

import pytest

from milliner_models.store import Store
from milliner_training.pipeline.jobs import read_job
from tests.support.commands import fail, run, succeed
from tests.support.needs import PENGUINS, ROOT

JOB = """
[defaults]
data = "penguins.csv"
model = "linear"

[[train]]
name = "broken"
target = "specie"

[[train]]
name = "species"
target = "species"
"""


def statuses(job):
    Path("jobs/job.toml").write_text(job)
    finished = run("run", "jobs/job.toml", "--json")
    models = json.loads(finished.out)["models"]
    return finished.code, {model["name"]: (model["status"], model["version"]) for model in models}


@pytest.fixture(autouse=True)
def data(in_an_empty_folder):
    Path("jobs").mkdir()
    return Path(shutil.copy(PENGUINS, "jobs"))


def test_a_failure_stops_nothing_and_a_rerun_does_only_what_changed(data):
    assert statuses(JOB) == (1, {"broken": ("failed", None), "species": ("live", 1)})
    mended = JOB.replace('"specie"', '"sex"')
    assert statuses(mended) == (0, {"broken": ("live", 1), "species": ("unchanged", 1)})
    held = mended + 'drop = ["island"]'
    assert statuses(held) == (1, {"broken": ("unchanged", 1), "species": ("held", 2)})
    data.write_text("".join(data.read_text().splitlines(keepends=True)[:-1]))
    assert statuses(mended + "promote = false") == (
        0,
        {"broken": ("live", 2), "species": ("stored", 3)},
    )


def test_a_job_inherits_and_runs_again_for_a_default_or_another_test_set(data):
    job = '[[train]]\nname = "m"\ndata = "penguins.csv"\n'
    assert statuses(job + 'target = "sex"\nmodel = "linear"\ndegree = 2')[1]["m"] == ("live", 1)
    job += 'test = "test.csv"\npromote = false\n'
    lines = data.read_text().splitlines(keepends=True)
    for version, (rows, more) in enumerate([(30, ""), (40, ""), (40, "degree = 1")], start=2):
        Path("jobs/test.csv").write_text("".join(lines[:rows]))
        assert statuses(job + more)[1]["m"] == ("stored", version)
    assert statuses(job + more)[1]["m"] == ("unchanged", 4)
    recipes = [Store().manifest("m", version).origin["options"] for version in (3, 4)]
    assert [(recipe["model"], recipe.get("degree")) for recipe in recipes] == [
        ("linear", 2),
        ("linear", None),
    ]


def test_a_job_imports_models():
    succeed("train", PENGUINS, "--name", "m", "--target", "species", "--model", "linear")
    succeed("export", "m", "-o", "jobs/m.json")
    job = '[[import]]\nname = "copy"\nsource = "m.json"'
    assert statuses(job) == (0, {"copy": ("live", 1)})
    assert statuses(job) == (0, {"copy": ("unchanged", 1)})
    assert Store().manifest("copy").files["model.json"] == Store().manifest("m").files["model.json"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (JOB + "budgte = 3", "Did you mean 'budget'?"),
        (JOB + "[[trian]]", "unknown field `trian`"),
        (JOB + "seed = 'one'", "seed"),
        (JOB.replace('"broken"', '"species"'), "more than once"),
        (JOB.replace('data = "penguins.csv"', ""), "needs a `name` and a `data`"),
        ("name = ", "not a valid job"),
        ("", "no [[train]]"),
    ],
)
def test_a_faulty_job_runs_nothing(job, message):
    Path("jobs/job.toml").write_text(job)
    assert message in fail("run", "jobs/job.toml")
    assert Store().names() == []


def test_a_second_run_is_refused_while_the_first_holds_the_lock():
    Path("jobs/job.toml").write_text(JOB)
    Path("model-store").mkdir()
    with Path("model-store/.job.toml.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run" in fail("run", "jobs/job.toml")


@pytest.mark.parametrize(
    "path", sorted((ROOT / "training/jobs").glob("*.toml")), ids=lambda p: p.name
)
def test_the_example_jobs_are_valid(path):
    imports, trainings = read_job(path)
    assert imports or trainings
    assert all(Path(training.source).exists() for training in trainings)


def test_the_penguins_example_runs():
    models = succeed("run", ROOT / "training/jobs/penguins.toml")["models"]
    assert [model["status"] for model in models] == ["live", "live"]


def test_a_job_with_feedback_runs_again_when_more_has_come(data):
    job = '[[train]]\nname = "m"\ndata = "penguins.csv"\ntarget = "species"\nmodel = "linear"\n'
    job += "feedback = true"
    assert [statuses(job)[1]["m"] for _ in range(2)] == [("live", 1), ("unchanged", 1)]
    Path("late.csv").write_text("\n".join(data.read_text().replace("2007", "2009").split("\n")[:9]))
    succeed("feedback", "m", "late.csv")
    assert [statuses(job)[1]["m"] for _ in range(2)] == [("live", 2), ("unchanged", 2)]
    assert Store().manifest("m").rows > Store().manifest("m", 1).rows
