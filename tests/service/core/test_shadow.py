from tests.support.commands import fail, run, succeed
from tests.support.journals import counted_rows, counts_in
from tests.support.ports import eventually
from tests.support.served import add_constant
from tests.support.server import serving


def test_a_shadow_sees_lives_traffic_and_changes_no_reply(store, metric):
    add_constant(store, "one", 2, promote=False)
    at = ("--store", store.location)
    assert "another version" in fail("promote", "one", 1, "--shadow", *at)
    assert succeed("promote", "one", 2, "--shadow", *at)["shadow"] == 2
    with serving(store) as server:
        replies = {server.predict("one", [[x]] * 2).content for x in range(30)}
        assert replies == {server.predict("one/versions/1", [[1]] * 2).content}
        eventually(
            lambda: sum(n.rows + n.dropped for n in counts_in(store, "one") if n.is_shadow) >= 60
        )
        corrections = {"instances": [[x] for x in range(40)], "labels": [1] * 40}
        assert server.post("/v1/models/one:feedback", json=corrections).json()["version"] == 1
        eventually(lambda: 'shadow_agreement{model="one",version="2"} 0.0' in metrics(server))
        assert metric(server, "requests_total", version="2") == 0
    assert counted_rows(store, "one") == 62
    said = run("monitor", "one", *at)
    assert said.code == 2
    assert "The shadow, version 2, is worse than live" in said.out
    assert "agrees with live on 0%" in said.out


def metrics(server):
    return server.get("/metrics").text


def test_a_shadow_is_not_pruned_and_ends_when_asked_or_when_it_goes_live(store):
    at = ("--store", store.location)
    for value in (2, 3):
        add_constant(store, "one", value, promote=False)
    succeed("promote", "one", 2, "--shadow", *at)
    succeed("prune", "one", "--keep=1", *at)
    assert store.manifest("one", 2).version == 2
    assert "is version 2" in fail("promote", "one", 3, "--end-shadow", *at)
    assert succeed("promote", "one", 2, "--end-shadow", *at)["shadow"] is None
    succeed("promote", "one", 2, "--shadow", *at)
    succeed("promote", "one", 2, *at)
    assert store.labels("one").shadow is None
