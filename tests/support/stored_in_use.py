"""Fills a store as use does: a whole trained version, labels, keys and a server's journal."""

import shutil
from pathlib import Path

import pandas as pd

import milliner
from milliner_models.store import rollout
from milliner_service.core.keys import Key, _change, create_key, digest
from milliner_training.pipeline.recipe import options_for
from milliner_training.pipeline.train import train
from milliner_training.report.build import build_report
from tests.support.needs import PENGUINS, ROOT
from tests.support.pictures import saved, stripes
from tests.support.ports import eventually
from tests.support.served import add_constant
from tests.support.server import serving

NAME, TARGET = "whole", "body_mass_g"
# Made up, so that a test can present it.
KEY = "mk_" + 64 * "0"


def weighings():
    """The penguins, two to a nest, with a date."""
    frame = pd.read_csv(PENGUINS).dropna(subset=TARGET).drop(columns="year").reset_index(drop=True)
    nests = frame.index // 2
    seen = pd.Timestamp("2008-01-01") + pd.to_timedelta(nests * 37 % 90, "D")
    return frame.assign(nest=nests, seen=seen.strftime("%Y-%m-%d"))


def outcomes():
    return weighings().dropna()[:3].assign(**{TARGET: [3000, 3100, 3200]})


def add_use(store):
    settings = {"n_estimators": 8, "max_depth": 3, "learning_rate": 0.4}
    given = {"name": NAME, "target": TARGET, "model": "boosting", "settings": settings}
    given |= {"group": "nest", "time": "seen"}
    options = options_for(weighings(), given, store, None)
    train(weighings(), options, store, reporter=_without_its_page)
    _add_rollout(store)
    _add_keys(store)
    _add_journal(store)


def _without_its_page(*trained):
    return build_report(*trained)._replace(files={})


def _add_rollout(store):
    for number in range(1, 7):
        add_constant(store, "rollout", number, with_onnx=True)
    rollout.prune(store, "rollout", keep=1)
    rollout.rollback(store, "rollout")
    rollout.promote(store, "rollout", 3, label="beta")
    rollout.promote(store, "rollout", 6, canary=12.5)
    rollout.set_shadow(store, "rollout", 4)


def _add_keys(store):
    app = Key(
        name="app",
        sha256=digest(KEY.encode()),
        created="2027-01-01T00:00:00+00:00",
        scopes=("predict", "explain", "feedback"),
        models=(NAME, "pictures"),
        rate=600,
        address_rate=7000,
        feedback_quota=80,
    )
    _change(store, lambda keys: keys.append(app))
    create_key(store, "scraper", scopes=("metrics", "download"))


def _add_journal(store):
    pictures = Path(store.location, "pictures")
    shutil.copytree(ROOT / "tests" / "stored" / "0.1.0" / "pictures", pictures)
    rows = weighings().dropna().drop(columns=[TARGET, "nest"])[10:14].to_dict("records")
    rows[1]["island"] = "Atlantis"
    with (
        serving(store, "--keep-requests=100") as server,
        milliner.Client(server.url, KEY, device_id="phone") as client,
    ):
        client.predict(NAME, rows[:3], request_id="asked")
        client.predict("pictures", [saved(stripes(True, 0, side=12))], request_id="shown")
        client.feedback(NAME, rows[3:], [4321])
        eventually(lambda: any(Path(store.location).glob(f"_journal/{NAME}/requests/*/*.jsonl")))
        client.feedback(NAME, labels=[3500, 3600, 3700], request_id="asked")
    milliner.feedback(NAME, outcomes(), store=store.location)
    shutil.rmtree(pictures)
