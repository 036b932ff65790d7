import asyncio
from types import SimpleNamespace

import numpy as np

from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.row_blocks import with_texts
from milliner_service.core.microbatch import MicroBatcher


class Doubling:
    call_seconds = row_seconds = 1e-5
    output_values = 1
    character_seconds = 0

    def __init__(self):
        self.runtime, self.sizes = SimpleNamespace(infer=self.infer), []

    def infer(self, batch):
        self.sizes.append(len(batch.values))
        return Outputs(prediction=2 * batch.values)


def batcher_for(answers):
    return MicroBatcher(
        lambda _, names, __, got: answers.update({(*names,): got.prediction.tolist()})
    )


def test_requests_that_arrive_together_share_one_run_and_a_lone_one_waits_for_nobody():
    model, answers = Doubling(), {}

    async def run():
        batcher = batcher_for(answers)
        for group in ({"a": [1], "b": [], "c": [2, 3]}, {"lone": [4]}):
            assert all(
                batcher.add(model, Batch(np.array(rows), []), name) for name, rows in group.items()
            )
            await asyncio.sleep(0)
            assert (*group,) in answers
        assert not batcher.add(model, Batch(np.zeros(1000), []), "too costly")

    asyncio.run(run())
    assert model.sizes == [3, 1]
    assert answers == {("a", "b", "c"): [2, 4, 6], ("lone",): [8]}


def test_texts_that_arrive_together_share_one_run():
    model, answers = Doubling(), {}
    model.runtime.infer = lambda batch: Outputs(
        prediction=batch.values["texts"][:, 0] * len(batch.values)
    )

    async def run():
        batcher = batcher_for(answers)
        for name in ("a", "bc"):
            texts = np.array([*name], object)[:, None]
            batcher.add(model, Batch(with_texts(np.ones(texts.shape), texts), []), name)
        await asyncio.sleep(0)

    asyncio.run(run())
    assert answers == {("a", "bc"): ["aaa", "bbb", "ccc"]}


def test_a_long_text_is_kept_off_the_event_loop():
    model = Doubling()
    model.character_seconds = 1e-6

    async def is_taken(text):
        rows = with_texts(np.zeros((1, 1)), np.array([[text]], object))
        return MicroBatcher(lambda *_: None).add(model, Batch(rows, []), "task")

    assert asyncio.run(is_taken("a" * 500)) and not asyncio.run(is_taken("a" * 2000))
