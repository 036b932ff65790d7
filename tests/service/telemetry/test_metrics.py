from prometheus_client.parser import text_string_to_metric_families

from milliner_service.telemetry.metrics import Metrics
from milliner_service.telemetry.shared_memory import FREE, WorkerSlots


def samples(metrics):
    families = text_string_to_metric_families(metrics.scrape({}, {}, lambda _: True).decode())
    return {
        (sample.name.removeprefix("milliner_"), sample.labels.get("le")): sample.value
        for family in families
        for sample in family.samples
    }


def test_workers_are_summed_and_a_dead_ones_counts_stand_but_not_its_queues():
    slots = WorkerSlots(2)
    dying = slots.claim()
    first, second = Metrics(slots, dying), Metrics(slots, slots.claim())
    for metrics, seconds in ((first, 1), (second, 100)):
        metrics.count_request("m", "1", "v1.predict", "400", "invalid_row", seconds)
        metrics.set_depth("m", 3)
    before = samples(second)
    assert before["requests_total", None] == before["errors_total", None] == 2
    assert [before["request_seconds_bucket", le] for le in ("0.5", "1", "+Inf")] == [0, 1, 2]
    assert (before["request_seconds_sum", None], before["queue_depth", None]) == (101, 6)

    dying.state = FREE
    after = before | {("queue_depth", None): 3}
    assert samples(second) == after == samples(Metrics(slots, slots.claim()))
