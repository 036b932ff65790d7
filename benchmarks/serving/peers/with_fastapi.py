"""FastAPI as its guide teaches it, with pydantic, and stripped down to orjson."""

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from shared import PORT, answer, as_array, probabilities_of

app = FastAPI(openapi_url=None)


class Body(BaseModel):
    instances: list[list[float]] | list[dict[str, float]]


@app.post("/orjson")
async def stripped(request: Request) -> Response:
    return _reply(orjson.loads(await request.body())["instances"])


@app.post("/pydantic")
async def validated(body: Body) -> Response:
    return _reply(body.instances)


def _reply(instances: list[list[float]] | list[dict[str, float]]) -> Response:
    content = answer(probabilities_of(as_array(instances)))
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(text, media_type="application/json")


uvicorn.run(app, port=PORT, loop="uvloop", http="httptools", access_log=False, proxy_headers=False)
