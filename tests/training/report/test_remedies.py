"""Each kind of remedy is appended to the command that printed it, as a shell reads it."""

import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from milliner.terminal import printable
from milliner_training.core.options import Options
from milliner_training.pipeline import train as pipeline
from milliner_training.report import curves, remedies, trials
from milliner_training.report.flags import flag, flags_between
from milliner_training.report.history import Attempt, History
from tests.support.backbones import DINOV2, dinov2
from tests.support.commands import succeed
from tests.support.made_up import columns_of, train
from tests.support.needs import program
from tests.support.pictures import write_stripes


def pasted(flags):
    script = f"printf '%s\\0' {printable(flags)}"
    return subprocess.check_output([program("bash"), "-c", script]).decode().split("\0")[:-1]


def table(rows, columns, curve):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return columns_of(X) | {"y": X[:, 0] + curve * X[:, 1] ** 2 + 0.5 * random.normal(size=rows)}


def with_flags(result):
    return [remedy for remedy in result["study"]["remedies"] if remedy["flags"]]


CURVED, WIDE = table(400, 3, 1.5), table(100, 30, 0)
EXACT = "--baseline=0.001"


def allow_trials(monkeypatch, seconds):
    monkeypatch.setattr(trials, "_SECONDS", seconds)
    monkeypatch.setattr(trials, "_FRACTION_OF_FIT", 0)


@pytest.mark.parametrize(
    ("columns", "command", "kinds"),
    [
        (CURVED, "--set alpha=300 --model linear", "Let the search,A larger model,A smaller λ"),
        (CURVED, "--model linear --select 1 --set max_iter=1", "Boosted,All the columns"),
        (WIDE, "--model linear --set alpha=0.01", "A larger λ,Fewer features"),
        (table(100, 8, 0), "--model linear --degree 3 --set alpha=0.01", "Fewer polynomial"),
        (WIDE, "--model boosting --set max_depth=8", "Trees that each,Shallower"),
        (CURVED, f"--model boosting --set n_estimators=2 max_depth=1 {EXACT}", "Deeper,More trees"),
        (CURVED, f"--model tree --set min_samples_leaf=100 {EXACT}", "Smaller leaves"),
        (WIDE, "--model tree --set min_samples_leaf=1", "Larger leaves"),
        (CURVED, f"--model mlp --set hidden_layer_sizes=2,2 max_iter=1 {EXACT}", "A larger,Longer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_remedy_by_rule_runs_as_printed(tmp_path, monkeypatch, columns, command, kinds):
    monkeypatch.setattr(remedies, "_MOST_UNTRIED", 99)
    monkeypatch.setattr(curves, "_seconds", lambda _: 0)
    allow_trials(monkeypatch, 0)
    first, _ = train(tmp_path, columns, *command.split())
    for kind in kinds.split(","):
        (remedy,) = (each for each in with_flags(first) if each["advice"].startswith(kind))
        haste = ["--budget=1"] if "auto" in remedy["flags"] else []
        flags = [*command.split(), *pasted(remedy["flags"]), *haste, "--no-promote"]
        assert train(tmp_path, columns, *flags)[0]["study"]["J_cv"] != first["study"]["J_cv"]


@pytest.mark.parametrize(
    ("columns", "command", "first_flags"),
    [
        (CURVED, "--set alpha=1 --model linear", "--degree 2"),
        (table(300, 5, 0), "--model tree --set max_depth=9", "--model linear --set max_depth=de"),
        (table(9000, 15, 0), "--model boosting --set max_depth=9", "--"),
    ],
    ids=["small", "another kind", "large"],
)
def test_tried_remedies_come_first_and_give_the_cost_that_they_promise(
    tmp_path, monkeypatch, columns, command, first_flags
):
    allow_trials(monkeypatch, 60)
    first, _ = train(tmp_path, columns, *command.split())
    allow_trials(monkeypatch, 0)
    tried = [remedy for remedy in with_flags(first) if "J_cv" in remedy]
    assert tried[0] == first["study"]["remedies"][0] and tried[0]["flags"].startswith(first_flags)
    for remedy in tried:
        flags = [*command.split(), *pasted(remedy["flags"]), "--no-promote"]
        cost = train(tmp_path, columns, *flags)[0]["study"]["J_cv"]
        assert cost == pytest.approx(remedy["J_cv"]) and cost < first["study"]["J_cv"]


def test_a_search_with_high_bias_is_given_longer_and_not_itself(tmp_path):
    first = with_flags(train(tmp_path, CURVED, "--budget=1", EXACT)[0])
    assert [remedy["flags"] for remedy in first] == ["--budget 4"]


def test_remedies_apply_to_a_recipe_that_was_inherited(tmp_path, monkeypatch):
    allow_trials(monkeypatch, 60)
    train(tmp_path, CURVED, "--model=linear", "--select=1", "--set=alpha=300")
    first = with_flags(train(tmp_path, CURVED)[0])[0]
    assert train(tmp_path, CURVED, *pasted(first["flags"]))[0]["study"]["J_cv"] == pytest.approx(
        first["J_cv"]
    )


def test_a_return_to_lives_kind_leaves_lives_settings_behind(tmp_path, monkeypatch):
    allow_trials(monkeypatch, 60)
    straight = table(300, 5, 0)
    train(tmp_path, straight, "--model=linear", "--set=alpha=300", "--degree=2")
    command = ("--model=tree", "--no-promote")
    remedy = with_flags(train(tmp_path, straight, *command)[0])[0]
    assert remedy["flags"].startswith("--model linear")
    again, _ = train(tmp_path, straight, *command, *pasted(remedy["flags"]))
    assert again["study"]["J_cv"] == pytest.approx(remedy["J_cv"])


def test_a_degree_that_an_outlier_would_blow_up_is_not_advised_and_is_undone(tmp_path, monkeypatch):
    allow_trials(monkeypatch, 60)
    random = np.random.default_rng(0)
    size = random.normal(size=600)
    columns = {"size": size.copy(), "y": np.exp(size) + 0.1 * random.normal(size=600)}
    columns["size"][:3] = 8, 30, 200
    plain, _ = train(tmp_path, columns, "--model=linear", "--degree=2")
    assert "--degree 3" not in str(plain["study"]["remedies"])
    worse, _ = train(tmp_path, columns, "--model=linear", "--degree=3")
    assert worse["study"]["J_cv"] > plain["study"]["J_cv"]
    assert "--degree 4" not in str(worse["study"]["remedies"])
    assert with_flags(worse)[0]["J_cv"] < worse["study"]["J_cv"]


def test_a_step_that_did_harm_is_undone_and_not_advised_again(tmp_path, monkeypatch):
    allow_trials(monkeypatch, 0)
    tree = ("--model=tree", "--set=min_samples_leaf=1", EXACT, "--select=30")
    first, _ = train(tmp_path, WIDE, "--model=linear", "--select=2")
    worse, _ = train(tmp_path, WIDE, *tree)
    back = with_flags(worse)[0]
    assert "version 1" in back["advice"]
    again, _ = train(tmp_path, WIDE, *tree, *pasted(back["flags"]))
    assert again["study"]["J_cv"] == first["study"]["J_cv"]


def test_harm_is_remembered_for_what_was_changed():
    def recipe(model="mlp", **settings):
        return Options(name="m", model=model, settings=settings)

    steps = [(recipe(), 1.0), (recipe(alpha="10"), 1.2), (recipe("auto"), 1.3), (recipe(), 1.0)]
    history = History([Attempt(None, *step) for step in steps])
    assert history.did_harm(recipe(alpha=100)) and history.did_harm(recipe("auto"))
    assert not history.did_harm(recipe(dropout=0.1)) and not history.did_harm(recipe("linear"))


def test_flags_take_back_what_the_new_kind_lacks():
    now = Options(name="m", model="linear", settings={"alpha": 3}, degree=2, select=4)
    wanted = Options(name="m", model="bagging", settings={"base": "tree,max_depth=8"})
    assert shlex.split(flags_between(now, wanted)) == [
        *("--model", "bagging", "--degree", "1", "--select", "all", "--set"),
        *("alpha=default", "base=tree,max_depth=8"),
    ]


@pytest.mark.parametrize("name", ["-x", "it's $HOME; `a` *!", "é 猫\\", "a\x1b[2Jb1\u202e"])
def test_any_name_reaches_the_command_whole(name):
    assert pasted(flag("drop", name)) == [f"--drop={name}"]


def test_a_leak_is_dropped_from_a_model_that_is_live_with_it(tmp_path):
    random, name = np.random.default_rng(0), "-why they\nleft ($, 'sic')"
    x = random.normal(size=600)
    left = x + random.normal(size=600) > 1
    given = left & (random.random(600) < 0.85)
    reasons = [random.choice(["price", "moved"]) if each else None for each in given]
    columns = {"x": x, name: reasons, "y": left}
    first, page = train(tmp_path, columns, "--model=linear")
    (warning,) = first["study"]["warnings"]
    assert "likely leak" in warning["advice"] and "likely leak" in page
    again, _ = train(tmp_path, columns, "--model=linear", *pasted(warning["flags"]))
    assert [column["name"] for column in again["input"]["columns"]] == ["x"]
    assert not again["study"]["giveaways"]


def test_the_advised_threshold_gives_the_recall_that_was_promised(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=4000)
    columns = {"x": x, "y": np.where(random.logistic(size=4000) + x > 3.6, "-left $us", "stayed")}
    result, page = train(tmp_path, columns, "--model=linear")
    (warning,) = result["study"]["warnings"]
    assert "Precision and recall against the threshold" in page
    again, _ = train(tmp_path, columns, "--model=linear", *pasted(warning["flags"]))
    recall = again["test"]["metrics"]["recall"]
    assert recall["value"] > 0.15 and not again["study"]["warnings"]
    assert "on the validation examples" in warning["advice"]
    promised = "{value:.0%} (95% interval {low:.0%} to {high:.0%})".format(**recall)
    assert f"On the test set it finds {promised}" in warning["advice"]


def test_a_class_that_is_never_found_is_named(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    y = np.where(random.random(600) < 0.05, "odd one", np.where(x > 0, "high", "low"))
    noisy = x + 0.5 * random.normal(size=600)
    result, _ = train(tmp_path, {"x": noisy, "y": y}, "--model=linear")
    (warning,) = result["study"]["warnings"]
    assert "never finds the class 'odd one' " in warning["advice"]


def test_a_fit_that_was_cut_short_says_so_and_asks_for_time(tmp_path, monkeypatch):
    fit = pipeline.fit_and_test
    monkeypatch.setattr(
        pipeline, "fit_and_test", lambda *given: replace(fit(*given), is_cut_short=True)
    )
    x = np.random.default_rng(0).normal(size=300)
    columns, command = {"x": np.sign(x) + x, "z": x**2, "y": x > 0}, ("--model=tree", "--budget=30")
    result, page = train(tmp_path, columns, *command)
    study = result["study"]
    assert study["diagnosis"] == "cut short" and "budget of 30 seconds" in page
    assert "little to gain" not in page and not (study["learning_curve"] or study["setting_curve"])
    assert [remedy["flags"] for remedy in study["remedies"]] == ["--budget 120"]
    monkeypatch.undo()
    assert train(tmp_path, columns, *command, "--budget", "120")[0]["study"]["J_cv"] is not None


def test_the_backbone_is_advised_until_it_is_in_use(tmp_path):
    dinov2()
    command = ["train", write_stripes(tmp_path / "pictures", each=8), "--name=m", EXACT]
    command += ["--store", tmp_path / "store", "--no-augment", "--model=cnn"]
    command += ["--set", "filters=2", "max_iter=1"]
    first = with_flags(succeed(*command))[0]
    assert DINOV2 in first["flags"]
    again = succeed(*command, *pasted(first["flags"]))
    assert again["test"]["metrics"]["accuracy"]["value"] == 1
    assert "--from" not in str(again["study"]["remedies"])
