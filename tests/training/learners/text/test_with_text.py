"""Training on tables with text, as a user would."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import ModelSource
from milliner_models.jit import clock
from milliner_models.steps.sentence_encoder import encoder_in
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.options import Options
from milliner_training.data.tables import load_table
from milliner_training.learners.text import embedding, sampling
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.learners.text.terms import TermFitter
from milliner_training.pipeline.table_planning import table_learner
from tests.support.encoders import minilm, write_bert
from tests.support.needs import shared_data
from tests.support.reviews import noise, reviews

FRAME = reviews()
SMALL = {
    "forest": {"n_estimators": 10},
    "adaboost": {"n_estimators": 10},
    "mlp": {"max_iter": 30},
    "stacking": {"members": "tree,linear"},
}


def planned(frame, targets, model="linear", encoder=None, start_from=None, **settings):
    """The learner, the examples to learn from, and those to test on."""
    dataset = load_table(frame, targets=targets)
    options = Options(name="m", model=model, settings=settings, start_from=start_from)
    examples, cut = dataset.examples, len(frame) * 2 // 3
    learner = table_learner(options, dataset, encoder=encoder and CachingEncoder.of(encoder))
    return learner, examples.take(slice(cut)), examples.take(slice(cut, None))


def cost_on(test, fitted):
    return cost(predict_scores(fitted.predictor, test.X), test)


def within(seconds):
    return Context(deadline=clock.now() + seconds)


@pytest.mark.parametrize(
    "model", ["linear", "tree", "forest", "boosting", "adaboost", "bagging", "stacking", "mlp"]
)
def test_every_kind_learns_from_text_and_a_number_together(model):
    learner, learn, test = planned(
        reviews(1200)["review", "price", "stars"], ["stars"], model, **SMALL.get(model, {})
    )
    fitted = learner.fit(learn, Context())
    # The text alone would leave a cost of 0.75, and the price alone 1.3.
    assert cost_on(test, fitted) < 0.6
    assert cost_on(test, fitted.refit_learner.fit(learn, Context())) < 0.6


@pytest.mark.parametrize(
    ("targets", "others", "model"),
    [
        (["mood"], [], "auto"),
        (["mood"], [], "tree"),
        (["happy"], [], "linear"),
        (["angry", "happy"], [], "auto"),
        (["angry", "happy"], ["price"], "boosting"),
        (["stars"], ["price"], "auto"),
    ],
)
def test_every_task_is_published_and_answers(tmp_path, targets, others, model):
    options = {"model": model, "start_from": "none", "budget": 2 if model == "auto" else None}
    frame = reviews(600).select("review", *others, *targets)
    result = milliner.train(frame, targets, name="m", store=tmp_path, quiet=True, **options)
    assert "The text in 'review' is read with n-grams." in result.notes
    assert result.study["importances"][0]["column"] == "review"
    rows = [
        {"review": text} | dict.fromkeys(others, 0)
        for text in ("bal kom tus min rev bat 好", "kol mim tun rep bar kos 👎", "")
    ]
    good, bad, _ = milliner.load("m", store=tmp_path).predict(rows).predictions
    expected = {
        "mood": ("good", "bad"),
        "happy": (True, False),
        "angry": (["happy"], ["angry"]),
        "stars": (pytest.approx(4, abs=1.2), pytest.approx(0, abs=1.2)),
    }
    assert (good, bad) == expected[targets[0]]


def test_probabilities_are_calibrated():
    learner, learn, test = planned(reviews(3000)["review", "mood"], ["mood"])
    scores = predict_scores(learner.fit(learn, Context()).predictor, test.X)
    assert scores.max(axis=1).mean() == pytest.approx((scores.argmax(1) == test.y).mean(), abs=0.03)


def test_a_column_of_noise_is_not_read_and_changes_no_answer():
    frame = FRAME["price", "mood", "stars"]
    predictions = []
    for table in (frame, frame.clone().insert_column(1, pl.Series("note", noise(len(frame))))):
        learner, learn, test = planned(table, ["stars"], "boosting")
        fitted = learner.fit(learn, Context())
        predictions.append(predict_scores(fitted.predictor, test.X))
    assert np.array_equal(*predictions)
    assert fitted.predictor.text_places == (1,)
    assert fitted.importances[1] == 0
    assert "did not help" in fitted.notes[0]


def test_of_several_text_columns_only_the_useful_ones_are_read():
    frame = FRAME["review", "mood"].with_columns(note=pl.Series(noise(len(FRAME))))
    learner, learn, _ = planned(frame["note", "review", "mood"], ["mood"])
    fitted = learner.fit(learn, Context())
    assert fitted.details["text"] == {"note": [], "review": ["n-grams"]}
    assert fitted.importances.tolist() == [0, 1]


def test_text_that_only_names_its_group_is_not_taken_to_help():
    groups = np.arange(len(FRAME)) // 3
    note = pl.Series(noise(100))[groups] + " " + pl.Series(noise(300, 1)).str.head(4)
    frame = FRAME.select("price", note=note, happy=FRAME["happy"][groups])
    learner, learn, _ = planned(frame, ["happy"])
    assert learner.fit(learn, Context()).details["text"] == {"note": ["n-grams"]}
    by_group = replace(learn, groups=groups[: len(learn)])
    assert learner.fit(by_group, Context()).details["text"] == {"note": []}


def test_weights_decide_between_rows_that_disagree():
    learner, learn, test = planned(FRAME["review", "happy"], ["happy"])
    both = learn.take(np.tile(np.arange(len(learn)), 2))
    weights = np.repeat([1.0, 0.02], len(learn))
    both = replace(both, y=np.r_[learn.y, 1 - learn.y], weights=weights)
    assert cost_on(test, learner.fit(both, Context())) < 0.45


def test_threads_do_not_change_the_model():
    frame = FRAME.select("review", word=pl.col("review").str.slice(0, 3))
    learner, learn, test = planned(frame, ["word"])
    one, two = (learner.fit(learn, Context(threads=threads)).predictor for threads in (1, 2))
    assert np.array_equal(predict_scores(one, test.X), predict_scores(two, test.X))


def test_alpha_regularises_a_linear_model_of_text_alone():
    learners = (planned(FRAME["review", "mood"], ["mood"], alpha=alpha) for alpha in (0, 1, 100))
    costs = [cost_on(learn, learner.fit(learn, Context())) for learner, learn, _ in learners]
    assert costs == sorted(set(costs))


def test_a_late_search_still_gives_a_model_and_its_refit_keeps_that_one(tmp_path):
    learner, learn, test = planned(FRAME["review", "mood"], ["mood"], "auto", tiny(tmp_path))
    fitted = learner.fit(learn, within(-1))
    assert cost_on(test, fitted) < 0.8
    assert "the budget is too short" in fitted.notes[1]
    assert fitted.refit_learner.fit(learn, within(-1)).predictor is fitted.predictor


def test_too_much_text_is_sampled_and_validated_on_the_right_rows(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_CHARACTERS", 4000)
    monkeypatch.setattr(sampling, "_FEWEST_CHARACTERS", 1)
    learner, learn, _ = planned(FRAME["review", "mood"], ["mood"], "auto")
    fitted = learner.fit(learn, within(30))
    assert 100 < fitted.sample_size < 180
    rows, scores = fitted.out_of_fold.rows, fitted.out_of_fold.scores
    assert cost(scores, learn.take(rows)) == pytest.approx(fitted.details["leaderboard"][0]["cost"])


def tiny(folder):
    return read_encoder(ModelSource(write_bert(folder)))


def test_an_encoder_that_does_no_better_is_left_out_unless_it_was_named(tmp_path):
    for name in (None, "mine"):
        frame = FRAME["review", "mood"]
        learner, learn, _ = planned(frame, ["mood"], "auto", tiny(tmp_path), name)
        fitted = learner.fit(learn, within(60))
        assert bool(encoder_in(fitted.predictor)) == bool(name)


@pytest.mark.parametrize("setting", ["max_milliseconds", "max_megabytes"])
def test_a_limit_that_no_text_model_fits_is_refused(setting):
    learner, learn, _ = planned(FRAME["review", "mood"], ["mood"], "auto", **{setting: 1e-6})
    with pytest.raises(InvalidInput, match="No model of this text fits"):
        learner.fit(learn, within(30))


def test_the_encoder_helps_with_few_real_examples_unless_a_limit_rules_it_out():
    frame = pl.read_csv(shared_data("text/banking77-train.csv"))
    frame = frame.filter(pl.col("category").is_in(frame["category"].unique().sort()[:12].to_list()))
    frame = (
        frame.group_by("category", maintain_order=True)
        .head(12)
        .sample(fraction=1, shuffle=True, seed=0)
    )
    costs = {}
    for limit in (1, 200):
        learner, learn, test = planned(frame, ["category"], "auto", minilm(), max_megabytes=limit)
        fitted = learner.fit(learn, within(60))
        costs[bool(encoder_in(fitted.predictor))] = cost_on(test, fitted)
    assert costs[True] < 0.8 * costs[False]


def test_trees_after_an_encoder_on_one_of_two_columns_pass_the_agreement_check(tmp_path):
    frame = FRAME["review", "price", "stars"].insert_column(0, pl.Series("note", noise(300)))
    options = {"model": "boosting", "start_from": str(write_bert(tmp_path / "bert"))}
    result = milliner.train(frame, "stars", name="m", store=tmp_path / "st", quiet=True, **options)
    assert len(result.details["text"]["review"]) == 2


def test_the_encoder_is_given_the_classes_names_in_words():
    frame = FRAME.select("review", mood="veryMuch_" + pl.col("mood"))
    assert planned(frame, ["mood"])[0].class_names[0] == "very much bad"
    assert planned(FRAME["review", "happy"], ["happy"])[0].class_names == ()


def test_a_refit_with_less_time_learns_from_as_many_rows(monkeypatch):
    monkeypatch.setattr(sampling, "_SECONDS_A_CHARACTER", 1e-2)
    monkeypatch.setattr(sampling, "_FEWEST_CHARACTERS", 1)
    learner, learn, test = planned(FRAME["review", "mood"], ["mood"])
    fitted = learner.fit(learn, within(1000))
    assert cost_on(test, fitted.refit_learner.fit(learn, within(20))) == cost_on(test, fitted)


def test_heads_learn_from_a_sample_if_not_every_text_can_be_embedded(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_MOST_TEXTS", 100)
    monkeypatch.setattr(embedding, "_FEWEST_ROWS", 10)
    learner, learn, test = planned(FRAME["review", "mood"], ["mood"], "linear", tiny(tmp_path), "t")
    fitted = learner.fit(learn, Context())
    assert "Only 50% of the rows were embedded" in fitted.notes[1]
    assert learner.encoder.seconds_for(learn.texts, 1) > 0
    assert cost_on(test, fitted) < 0.8


def test_a_few_shops_as_groups_do_not_make_every_word_rare(tmp_path):
    frame = FRAME.select("review", "mood", shop=pl.int_range(pl.len()) % 3)
    options = {"model": "linear", "group": "shop", "quiet": True}
    result = milliner.train(frame, "mood", name="m", store=tmp_path, **options)
    assert result.test.metrics["accuracy"].value > 0.8


def test_the_search_lists_the_text_alone_beside_its_own_candidates():
    learner, learn, test = planned(FRAME["review", "price", "stars"], ["stars"], "auto")
    fitted = learner.fit(learn, within(2))
    rows = {row["model"]: row for row in fitted.details["leaderboard"]}
    out_of_fold = cost(fitted.out_of_fold.scores, learn.take(fitted.out_of_fold.rows))
    assert out_of_fold < rows["text alone"]["cost"]
    for again in (fitted.refit_learner, fitted.curve_model.learner):
        assert cost_on(test, again.fit(learn, within(30))) < 1


def test_every_sample_to_embed_has_the_rows_without_text():
    _, learn, _ = planned(FRAME["review", "mood"], ["mood"])
    learn.texts[:3] = ""
    assert TermFitter(learn, None, (), 1).rows_to_embed(1e-9).tolist() == [0, 1, 2]
