from typing import Any

import bentoml
from shared import as_array, plain_answer, probabilities_of


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Trees:
    @bentoml.api
    async def predict(self, instances: list[Any]) -> dict[str, Any]:
        return plain_answer(probabilities_of(as_array(instances)))

    @bentoml.api(batchable=True, max_batch_size=8192, max_latency_ms=10_000)
    async def batched(self, instances: list[Any]) -> list[list[float]]:
        return probabilities_of(as_array(instances)).tolist()
