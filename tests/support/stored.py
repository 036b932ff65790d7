"""Stores that earlier releases wrote, with the answers that they gave.

`python -m tests.support.stored NAME` adds today's as tests/stored/NAME. Never rewrite an old one.
To add only what is new, name makers after it: `models`, `blend`, `speech` or `use`.
"""

import functools
import itertools
import json
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

import milliner
from milliner_models.engines.agreement import made_up_examples, probes
from milliner_models.explanations.background import BACKGROUND_FILE
from milliner_models.importers.importing import import_model
from milliner_models.runtimes.described import load_description, model_of
from milliner_models.spec.arrays import decode_array, encode_array
from milliner_models.spec.description import Description
from milliner_models.spec.row_blocks import texts_of, values_of, with_texts
from milliner_models.store import Store
from milliner_models.store.publishing import add_description, publish
from milliner_models.store.rollout import release
from milliner_training.core.learner import Context
from milliner_training.core.options import Options
from milliner_training.core.registry import make_learner
from milliner_training.data.tables import load_table
from milliner_training.learners.ensembles.per_label import PerLabel
from milliner_training.learners.features.base import BaseFeatures, dates_of
from milliner_training.learners.features.blocks import Pair
from milliner_training.learners.features.crosses import Axis
from milliner_training.learners.features.featured import DerivedFeatures, Featured
from milliner_training.learners.features.log_target import LogTarget
from milliner_training.learners.features.residuals import OnResiduals
from milliner_training.learners.search.averaging import averaged
from milliner_training.pipeline.planning import plan
from tests.support.backbones import extractor
from tests.support.encoders import write_bert
from tests.support.lightgbm_models import TWO, trained
from tests.support.needs import PENGUINS, ROOT
from tests.support.pictures import write_stripes
from tests.support.recordings import encode
from tests.support.reviews import reviews
from tests.support.stored_in_use import add_use
from tests.support.stored_speech import add_speech

STORED = ROOT / "tests" / "stored"
EXPECTED = sorted(STORED.glob("*/*/expected.json"))
EXPECTED_PARTS = sorted(STORED.glob("*/*/parts.json"))


def read_expected(path):
    """The store, the manifest, the engine's input and what it must give."""
    store, arrays = Store(path.parents[1]), json.loads(path.read_text())
    values, prediction, probabilities = (a and decode_array(a) for a in arrays[:3])
    values = with_texts(values, np.array(arrays[3], object) if arrays[3:] else None)
    return store, store.manifest(path.parent.name), values, prediction, probabilities


def _write_expected(store, name):
    description = load_description(store, store.manifest(name))
    values = probes(description, made_up_examples(description))
    values = values[:: max(3, len(values) // 20)]
    if (texts := texts_of(values)) is not None:  # with words that the model knows
        texts[4:, 0] = reviews(len(texts) - 4, seed=1)["review"]
    outputs = model_of(description).run(values)
    arrays = [values_of(values), outputs.prediction, outputs.probabilities]
    if texts is not None:
        arrays.append(texts.tolist())
    text = msgspec.json.encode(arrays, enc_hook=encode_array)
    Path(store.location, name, "expected.json").write_bytes(text)
    if parts := {part.field: outputs[part.field].tolist() for part in description.parts}:
        Path(store.location, name, "parts.json").write_text(json.dumps(parts))


def _table_learners(dates):
    def tiny(kind, **settings):
        return make_learner(kind, settings)

    members = "tree,max_depth=2,forest,n_estimators=2,max_depth=2,linear"
    crosses = ((Axis(0, 0.0, 1.0, 3), Axis(1, 30.0, 0.2, 6)),)
    derived = DerivedFeatures((Pair("ratio", 1, 2),), crosses)
    featured = Featured(
        learner=tiny("linear"),
        base=BaseFeatures(dates=dates),
        derived=derived,
        clip=True,
        degree=2,
        select=5,
    )
    return {
        "mlp": ("species", tiny("mlp", hidden_layer_sizes=4, max_iter=20)),
        "tree": ("species", tiny("tree", max_depth=3)),
        "forest": ("species", tiny("forest", n_estimators=3, max_depth=3)),
        "boosting": ("sex", tiny("boosting", n_estimators=4, max_depth=3)),
        "adaboost": ("species", tiny("adaboost", n_estimators=4)),
        "adaboost-r2": ("body_mass_g", tiny("adaboost", n_estimators=4)),
        "bagging": ("species", tiny("bagging", n_estimators=3, base="linear", voting="majority")),
        "stacking": ("sex", tiny("stacking", members=members)),
        "features": ("body_mass_g", LogTarget(learner=featured, shift=1.0)),
        "multilabel": (["heavy", "long"], PerLabel(learner=tiny("tree", max_depth=2))),
        "multilabel-mlp": (["heavy", "long"], tiny("mlp", hidden_layer_sizes=3, activation="tanh")),
    }


def _import_lightgbm(store, scratch):
    for name, settings in {
        "lightgbm-sqrt": {"reg_sqrt": True, "zero_as_missing": True},
        "lightgbm-lambda": {"objective": "cross_entropy_lambda"},
    }.items():
        trained(TWO, rounds=2, num_leaves=4, **settings).save_model(scratch / "model.txt")
        import_model(store, name, str(scratch / "model.txt"))


def _add_text(store, scratch):
    for name, columns, kind, settings, start in (
        ("text", ["price", "review", "stars"], "boosting", {"n_estimators": 20}, None),
        ("text-encoder", ["review", "mood"], "linear", {}, str(write_bert(scratch / "bert"))),
    ):
        given = {"model": kind, "settings": settings, "start_from": start, "target": columns[-1]}
        dataset, learner = plan(reviews()[columns], Options(name=name, **given), store, print)
        _add(store, name, dataset, learner)


def _add(store, name, dataset, learner):
    predictor = learner.fit(dataset.examples, Context()).predictor
    description = Description(input=dataset.input, output=dataset.output, predictor=predictor)
    publish(store, name, description, dataset.examples.X)


def _add_models(store, scratch):
    add = functools.partial(_add, store)
    milliner.train(PENGUINS, "species", name="linear", model="linear", store=store.location)
    frame = pd.read_csv(PENGUINS).drop(columns="year")
    frame["seen"] = pd.Timestamp("2008-01-01") + pd.to_timedelta(frame.index % 90, "D")
    frame["heavy"], frame["long"] = frame["body_mass_g"] > 4000, frame["bill_length_mm"] > 45
    dates = dates_of(load_table(frame, targets=["body_mass_g"]).input)
    for name, (target, learner) in _table_learners(dates).items():
        add(name, load_table(frame, targets=np.atleast_1d(target).tolist()), learner)

    spelt = frame.assign(
        bill_length_mm=frame["bill_length_mm"].map("{} mm".format, na_action="ignore"),
        hour=[f"{row % 24}:{row % 60:02}" for row in frame.index],
        seen=None,
        seen_date=39_448 + frame.index % 90,
    )
    add("units", load_table(spelt, targets=["species"]), make_learner("linear"))

    _import_lightgbm(store, scratch)
    _add_text(store, scratch)
    write_stripes(scratch / "pictures", each=6, side=12)
    for pitch, number in itertools.product((300, 900), range(6)):
        path = scratch / "sounds" / str(pitch) / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(np.sin(np.arange(4000) * (pitch + number) / 2500) / 2))
    (scratch / "extractor.onnx").write_bytes(extractor().SerializeToString())
    small = {"filters": "2", "hidden_layer_sizes": "4", "max_iter": 2}
    for name, folder, kind, settings, start in (
        ("pictures", "pictures", "cnn", small, None),
        ("sounds", "sounds", "cnn", small, None),
        ("sound-blend", "sounds", "auto", small | {"seconds": 0.25}, None),
        ("backbone", "pictures", "linear", {}, str(scratch / "extractor.onnx")),
    ):
        options = Options(name=name, model=kind, settings=settings, start_from=start)
        add(name, *plan(scratch / folder, options, store, print))

    for name, data, options in (
        (
            "familiar-pictures",
            scratch / "pictures",
            {"start_from": str(scratch / "extractor.onnx")},
        ),
        ("familiar-sounds", scratch / "sounds", {"model": "cnn", "settings": small}),
        ("interval", PENGUINS, {"target": "body_mass_g", "model": "tree"}),
        (
            "calibrated",
            PENGUINS,
            {
                "target": "sex",
                "model": "tree",
                "settings": {"max_depth": 30, "min_samples_leaf": 1},
            },
        ),
        ("familiar-text", reviews()[["review", "mood"]], {"target": "mood", "model": "linear"}),
    ):
        _add_trained(store, scratch, name, data, options)


def _add_trained(store, scratch, name, data, options):
    """With its parts, which only the whole of training makes, but without its report."""
    own = Store(scratch / "store")
    milliner.train(data, name=name, store=own.location, **options)
    description = load_description(own, manifest := own.manifest(name))
    files = {file: own.read(manifest, file) for file in {BACKGROUND_FILE} & manifest.files.keys()}
    examples = made_up_examples(description)
    release(store, add_description(store, name, description, examples, extra_files=files))


def _add_blend(store, scratch):
    """As the search builds one for a regression, with a reach short enough to matter."""
    trees = make_learner("boosting", {"n_estimators": 4, "max_depth": 3})
    network = make_learner("mlp", {"hidden_layer_sizes": 4, "max_iter": 20, "input_gates": True})
    dataset = load_table(pd.read_csv(PENGUINS), targets=["body_mass_g"])
    members = [
        (learner.fit(dataset.examples, Context()).predictor, weight)
        for learner, weight in ((trees, 3), (OnResiduals(learner=trees), 2), (network, 2))
    ]
    predictor = averaged(members, reach=150)
    description = Description(input=dataset.input, output=dataset.output, predictor=predictor)
    publish(store, "blend", description, dataset.examples.X)


_MAKERS = {
    "models": _add_models,
    "blend": _add_blend,
    "speech": lambda store, scratch: add_speech(store, "two-words", scratch),
    "use": lambda store, scratch: add_use(store),
}

if __name__ == "__main__":
    new = Store(STORED / sys.argv[1])
    Path(new.location).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        for maker in sys.argv[2:] or _MAKERS:
            _MAKERS[maker](new, Path(folder))
    for model in new.names():
        if new.versions(model) == [1] and new.manifest(model).runtime == "described":
            _write_expected(new, model)
