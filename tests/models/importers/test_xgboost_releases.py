"""Models of XGBoost's releases, from 1.0 on, give the answers of their release or are refused."""

import base64
import json

import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.importers.boosted.xgboost import read_xgboost
from milliner_models.runtimes.described import model_of
from tests.support.xgboost_releases import RELEASES

CASES = {
    f"{path.stem} {name}": case
    for path in sorted(RELEASES.glob("*.json"))
    for name, case in json.loads(path.read_text()).items()
}
REFUSED = {
    **{f"{release} stopped booster": "best_ntree_limit" for release in ("1.0.2", "1.2.1", "1.3.3")},
    "1.6.2 categories": "before XGBoost 1.7.3",
}


def read(case):
    content = case["json"].encode() if "json" in case else base64.b64decode(case["ubj"])
    return read_xgboost(content, [])


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSED])
def test_a_model_gives_the_answers_of_its_release(name):
    case = CASES[name]
    answer = model_of(read(case)).predict(case["rows"])
    expected = np.reshape(case["answers"], (len(case["rows"]), -1))
    found = np.reshape(answer.probabilities or answer.predictions, (len(expected), -1))
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, rtol=1e-6, atol=1e-7)
    assert answer.predictions == case.get("labels", answer.predictions)


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_whose_answers_cannot_be_given_is_refused(name):
    with pytest.raises(InvalidInput, match=REFUSED[name]):
        read(CASES[name])


def test_the_way_round_for_an_old_booster_that_stopped_early():
    case = CASES["1.3.3 stopped booster"]
    model = json.loads(case["json"])
    attributes = model["learner"]["attributes"]
    attributes["best_ntree_limit"] = str(2 * (int(attributes["best_iteration"]) + 1))
    answer = model_of(read({"json": json.dumps(model)})).predict(case["rows"])
    np.testing.assert_allclose(answer.predictions, case["answers"], rtol=1e-6)
