import orjson
from flask import Flask, Response, request
from shared import answer, as_array, probabilities_of

app = Flask(__name__)


@app.post("/predict")
def predict() -> Response:
    content = answer(probabilities_of(as_array(orjson.loads(request.data)["instances"])))
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(text, mimetype="application/json")
