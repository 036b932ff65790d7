"""Pillow and a backbone in transformers behind FastAPI, in the peers' environment.

    peer.py REPO CLASSES

The route `plain` opens a photo as tutorials do. `draft` has libjpeg shrink it as it decodes.
"""

import io
import json
import socket
import sys

import torch
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel


def serve(repo: str, classes: str) -> None:
    processor, backbone = AutoImageProcessor.from_pretrained(repo), AutoModel.from_pretrained(repo)
    head = torch.nn.Linear(backbone.config.hidden_size, int(classes))
    app = FastAPI(openapi_url=None)

    @torch.inference_mode()
    def classify(content: bytes, way: str) -> dict[str, object]:
        image = Image.open(io.BytesIO(content))
        if way == "draft":
            image.draft("RGB", (256, 256))
        inputs = processor(ImageOps.exif_transpose(image).convert("RGB"), return_tensors="pt")
        chances = head(backbone(**inputs).pooler_output).softmax(1)
        return {"predictions": chances.argmax(1).tolist(), "probabilities": chances.tolist()}

    @app.post("/v1/models/{way}:predict")
    async def predict(way: str, request: Request) -> dict[str, object]:
        return await run_in_threadpool(classify, await request.body(), way)

    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    config = uvicorn.Config(app, loop="uvloop", log_level="warning", timeout_keep_alive=600)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    serve(*sys.argv[1:])
