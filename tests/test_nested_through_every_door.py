"""A model trained on nested JSON takes the same objects through every door."""

import json
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

import milliner
from milliner_client import Client
from milliner_models.errors import InvalidInput
from tests.support.commands import succeed
from tests.support.server import serving


def visit(draw):
    age, city = draw.randint(18, 80), draw.choice(["Oslo", "Lima", None])
    home = city and {"city": city}
    spent = age + 40 * (city == "Oslo") - 40 * (city == "Lima")
    return {"user": {"age": age, "home": home}, "meta": {"n": draw.random()}, "spent": spent}


ROWS = [visit(random.Random(seed)) for seed in range(150)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    (folder / "rows.json").write_text(json.dumps(ROWS))
    pl.DataFrame(ROWS).write_parquet(folder / "rows.parquet")
    options = ["--name", "m", "--model", "linear", "--drop", "meta", "--store", folder / "store"]
    succeed("train", folder / "rows.json", "--target", "spent", *options)
    return folder


def test_every_door_gives_the_answers_of_the_dotted_columns(folder):
    model = milliner.load("m", store=folder / "store")
    assert [column.name for column in model.input.columns] == ["user.age", "user.home.city"]
    dotted = [[row["user"]["age"], (row["user"]["home"] or {}).get("city")] for row in ROWS]
    expected = model.predict(dotted).predictions
    np.testing.assert_allclose(expected, [row["spent"] for row in ROWS], atol=1)
    wrapped = [
        {"user": row["user"] | {"age": {"$numberInt": str(row["user"]["age"])}}} for row in ROWS
    ]
    forms = [ROWS, wrapped, pl.DataFrame(ROWS), pd.DataFrame(ROWS)]
    files = [folder / "rows.json", folder / "rows.parquet"]
    answers = [model.predict(form).predictions for form in (*forms, *files)]
    for file in files:
        result = succeed("predict", "m", file, "--keep", "meta", "--store", folder / "store")
        assert result["kept"] == {"meta": [row["meta"] for row in ROWS]}
        answers.append(result["predictions"])
    with serving(folder / "store") as server:
        answers += [Client(server.url).predict("m", form).predictions for form in forms]
        answers.append([server.predict("m", [row]).json()["predictions"][0] for row in ROWS])
        many = Client(server.url).predict("m", pl.DataFrame(ROWS * 40)).predictions
        answers.append(many[-len(ROWS) :])
    for found in answers:
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_object_where_a_value_belongs_is_no_gap(folder):
    model = milliner.load("m", store=folder / "store")
    row = {"user": {"age": 30, "home": {"city": {"name": "Oslo"}}}}
    for form in ([row], pl.DataFrame([row]), json.dumps([row]).encode()):
        with pytest.raises(InvalidInput) as refusal:
            model.predict(form)
        assert refusal.value.field == "user.home.city"
