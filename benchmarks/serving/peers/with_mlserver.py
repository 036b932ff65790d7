import asyncio
import tempfile

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from shared import BATCHING, PORT, answer, probabilities_of


class Trees(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        content = answer(probabilities_of(NumpyCodec.decode_input(payload.inputs[0])))
        outputs = [NumpyCodec.encode_output(name, array) for name, array in content.items()]
        return InferenceResponse(model_name=self.name, outputs=outputs)


async def main() -> None:
    settings = Settings(
        host="127.0.0.1",
        http_port=PORT,
        grpc_port=0,
        parallel_workers=0,
        debug=False,
        metrics_endpoint=None,
        gzip_enabled=False,
        model_repository_root=tempfile.mkdtemp(dir="."),
    )
    batching = {"max_batch_size": 16, "max_batch_time": 0.002} if BATCHING else {}
    await MLServer(settings).start([ModelSettings(name="trees", implementation=Trees, **batching)])


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(main())
