import pytest

from milliner_models.store.records import Canary, Labels
from milliner_service.core.version_policy import Plan, plan

LIVE_3 = Labels(labels={"live": 3}, history=[1, 2])
TRIAL = {"live": Canary(4, 10)}
WITH_CANARY = Labels(labels={"live": 3}, canaries=TRIAL)

# wanted, serving, loaded, broken, and what follows
SITUATIONS = {
    "starting": (LIVE_3, {}, set(), set(), Plan({}, {}, 3)),
    "the old serves while the new loads": (
        LIVE_3,
        {"live": 2},
        {2},
        set(),
        Plan({"live": 2}, {}, 3),
    ),
    "swap once loaded": (LIVE_3, {"live": 2}, {2, 3}, set(), Plan({"live": 3}, {}, None)),
    "the old outlasts a broken one": (LIVE_3, {"live": 1}, {1}, {3}, Plan({"live": 1}, {}, None)),
    "starting with live broken": (LIVE_3, {}, set(), {3}, Plan({}, {}, 2)),
    "everything broken": (LIVE_3, {}, set(), {1, 2, 3}, Plan({}, {}, None)),
    "a label is gone": (LIVE_3, {"old": 1}, {1, 3}, set(), Plan({"live": 3}, {}, None)),
    "live loads first": (Labels(labels={"a": 1, "live": 2}), {}, set(), set(), Plan({}, {}, 2)),
    "a canary loads": (WITH_CANARY, {}, {3}, set(), Plan({"live": 3}, {}, 4)),
    "a canary serves": (WITH_CANARY, {}, {3, 4}, set(), Plan({"live": 3}, TRIAL, None)),
    "a broken canary": (WITH_CANARY, {}, {3}, {4}, Plan({"live": 3}, {}, None)),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_the_next_step(situation):
    *given, expected = SITUATIONS[situation]
    assert plan(*given) == expected
