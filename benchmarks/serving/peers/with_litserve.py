from typing import Any

import litserve
import numpy as np
from shared import BATCHING, PORT, as_array, plain_answer, probabilities_of


class Trees(litserve.LitAPI):
    def decode_request(self, request):  # An annotation would change how LitServe reads the body.
        return as_array(request["instances"])

    def batch(self, inputs: list[Any]) -> list[Any]:
        return inputs

    def predict(self, values: Any) -> Any:
        if not BATCHING:
            return probabilities_of(values)
        ends = np.cumsum([len(part) for part in values])
        return np.split(probabilities_of(np.concatenate(values)), ends[:-1])

    def encode_response(self, output):
        return plain_answer(output)


if __name__ == "__main__":
    api = Trees(max_batch_size=16, batch_timeout=0.002) if BATCHING else Trees()
    server = litserve.LitServer(api, accelerator="cpu", fast_queue=True)
    server.run("127.0.0.1", PORT, log_level="error", generate_client_file=False, access_log=False)
