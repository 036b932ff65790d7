"""One table of cells, sent through every door to models that answer with what they were given."""

import csv
import io
import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import milliner
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Column, Features, TableInput
from milliner_models.steps.features import Select
from milliner_models.store import Store
from milliner_models.store.rollout import release
from tests.support.server import serving

COLUMNS = {
    "number": Column("x", "number", example=3),
    "gappy": Column("x", "number", optional=True, had_gaps=True, example=3),
    "offset": Column("x", "number", offset=1.7e9, example=1.7e9),
    "flag": Column("x", "number", example=1),
    "length": Column("x", "number", example=3, unit="mm"),
    "clock": Column("x", "number", example=3, unit="time of day"),
    "date": Column("x", "date", offset=19_700),
    "serial": Column("x", "date", offset=19_700, unit="spreadsheet days"),
    "category": Column("x", "category", categories=("007", "1", "1.5", "NA", "Red", "São Paulo")),
    "answer": Column("x", "category", categories=("no", "yes")),
}
REFUSED, MISSING, UNSEEN = "invalid_value", "unexpected_missing", "unseen_category"
JANUARY_31 = (date(2024, 1, 31) - date(1970, 1, 1)).days - 19_700

# A column, a cell, and what the engine sees (None for a gap), or the warning or the error.
CELLS = [
    *[("number", cell, 12) for cell in (12, 12.0, "12", " 12 ", "+12", "1.2e1", "１２")],
    *[("number", cell, -12) for cell in (-12, "-12", "−12", "(12)", "12-")],
    *[("number", cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,5", "1'234.5")],
    ("number", "2,5", 2.5),
    ("number", "1.125", 1.125),
    ("number", "12,34,567", 1_234_567),
    *[("number", cell, MISSING) for cell in (None, "", "NA", "n/a", "NaN", "-", "inf", 1e39)],
    *[("number", cell, REFUSED) for cell in ("heavy", "1_000", "0x10", "1.2.3", "12 kg", "yes")],
    ("number", True, REFUSED),
    *[("gappy", cell, None) for cell in (None, "", " ", "null", "#DIV/0!")],
    ("gappy", "1e39", MISSING),
    *[("offset", cell, 1.5) for cell in (1_700_000_001.5, "1700000001.5", "1,700,000,001.5")],
    *[("flag", cell, 1) for cell in (1, True, "1", "true", "Yes", "Y")],
    *[("flag", cell, 0) for cell in (0, False, "no", "OFF")],
    ("flag", 2, 2),
    ("flag", "maybe", REFUSED),
    *[("length", cell, 39.5) for cell in (39.5, "39.5", "39.5 mm", "39.5mm", "39,5 mm")],
    *[("length", cell, MISSING) for cell in ("NA", "NA mm", "mm")],
    ("length", "3.95 cm", REFUSED),
    *[("clock", cell, 34_200) for cell in ("09:30", "9:30:00", "9:30 AM")],
    ("clock", "9:30 p.m.", 77_400),
    ("clock", "", MISSING),
    *[("clock", cell, REFUSED) for cell in ("25:00", "noon")],
    *[
        ("date", cell, JANUARY_31)
        for cell in ("2024-01-31", " 2024-01-31 ", "20240131", "2024/01/31", "31.01.2024")
    ],
    *[("date", cell, JANUARY_31) for cell in ("31/01/2024", "1/31/2024", "31 Jan 2024")],
    *[
        ("date", cell, JANUARY_31 + 0.5)
        for cell in ("2024-01-31T12:00:00Z", "2024-01-31t12:00:00z", "2024-01-31 14:00+02:00")
    ],
    ("date", "Jan 31, 2024 12:00 PM", JANUARY_31 + 0.5),
    *[("date", cell, MISSING) for cell in (None, "", "NaT", "0000-00-00")],
    *[("date", cell, REFUSED) for cell in ("01/02/2024", "2024-02-30", "soon", 45_322, 1.5, True)],
    ("date", "1706659200000", REFUSED),
    *[("serial", cell, JANUARY_31) for cell in (45_322, "45322", "2024-01-31", "31 Jan 2024")],
    *[("serial", cell, JANUARY_31 + 0.5) for cell in (45_322.5, "45322,5")],
    *[("serial", cell, REFUSED) for cell in (-1, 1_706_659_200, "soon")],
    *[("category", cell, 4) for cell in ("Red", "red", " RED ")],
    *[("category", cell, 1) for cell in (1, 1.0, "1", "1.0")],
    *[("category", cell, 2) for cell in (1.5, "1.5")],
    *[("category", cell, 5) for cell in ("São Paulo", "Sa\u0303o  paulo")],
    ("category", "007", 0),
    ("category", "NA", 3),
    *[("category", cell, MISSING) for cell in (None, "", "null")],
    *[("category", cell, UNSEEN) for cell in ("Blue", 7, "=1+1", 'say "a, b"')],
    *[("answer", cell, 1) for cell in ("yes", "Y", True, 1, "true")],
    *[("answer", cell, 0) for cell in ("no", False, 0, "off")],
    ("answer", "maybe", UNSEEN),
]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, ["x", "n"])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


class Doors:
    """Each gives `(predictions, warnings' codes)`, or raises with the error's code."""

    def __init__(self, store, server, folder):
        self.server, self.folder = server, folder
        self.models = {name: milliner.load(name, store=store.location) for name in COLUMNS}
        self.sdk = milliner.Client(server.url)

    def file(self, name, rows):
        (path := self.folder / "rows.csv").write_bytes(as_csv(rows))
        return self._in_python(self.models[name].predict(path))

    def pandas(self, name, rows):
        return self._in_python(self.models[name].predict(pd.DataFrame(rows)))

    def polars(self, name, rows):
        return self._in_python(self.models[name].predict(pl.DataFrame(rows)))

    def dicts(self, name, rows):
        return self._in_python(self.models[name].predict(rows))

    def json(self, name, rows):
        return self._v1(self.server.predict(name, rows))

    def csv_body(self, name, rows):
        return self._v1(self.server.post(f"/v1/models/{name}:predict", data=as_csv(rows)))

    def v2(self, name, rows):
        datatypes = {bool: "BOOL", int: "INT64", float: "FP64"}
        inputs = [
            {
                "name": key,
                "shape": [len(rows)],
                "datatype": datatypes.get(type(first), "BYTES"),
                "data": [row[key] for row in rows],
            }
            for key, first in rows[0].items()
        ]
        reply = self._content(self.server.post(f"/v2/models/{name}/infer", json={"inputs": inputs}))
        warnings = json.loads(reply.get("parameters", {}).get("warnings", "[]"))
        values = np.reshape(reply["outputs"][0]["data"], (-1, 2)).tolist()
        return values, [warning["code"] for warning in warnings]

    def client(self, name, rows):
        return self._in_python(self.sdk.predict(name, pd.DataFrame(rows)))

    def _in_python(self, answer):
        return answer.predictions, [warning.code for warning in answer.warnings]

    def _v1(self, reply):
        content = self._content(reply)
        return content["predictions"], [warning["code"] for warning in content["warnings"]]

    def _content(self, reply):
        if not reply.ok:
            error = reply.json()
            raise milliner.MillinerError(**{"message": error.pop("error")} | error)
        return reply.json()


TABLE_DOORS = ("file", "pandas", "polars", "csv_body")
DOORS = (*TABLE_DOORS, "dicts", "json", "v2", "client")


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doors")
    store = Store(folder / "store")
    for name, column in COLUMNS.items():
        table, output = TableInput((column, Column("n", "number", example=3))), Features(2)
        description = Description(input=table, output=output, predictor=Select(np.int32([0, 1])))
        files = {"model.json": description.to_json()}
        release(store, store.add(name, files, runtime="described", input=table, output=output))
    with serving(store) as server:
        yield Doors(store, server, folder)


def outcome(doors, door, name, cells):
    """What became of the first cell."""
    rows = [{"x": cell, "n": 0.5} for cell in cells]
    try:
        predictions, codes = getattr(doors, door)(name, rows)
    except milliner.MillinerError as error:
        assert (error.row, error.field) == (0, "x"), error
        return error.code
    assert len(predictions) == len(rows)
    value = predictions[0][0]
    if value is None or np.isnan(value):
        return codes[0] if codes else None
    assert not codes
    return value


# A few rows and many take different paths behind most doors.
@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("door", DOORS)
def test_a_cell_means_the_same_through_every_door(doors, door, copies):
    found = [(name, cell, outcome(doors, door, name, [cell] * copies)) for name, cell, _ in CELLS]
    assert found == CELLS


@pytest.mark.parametrize("door", DOORS)
def test_yes_is_read_beside_other_numbers(doors, door):
    assert outcome(doors, door, "flag", ["yes", "2"]) == 1


@pytest.mark.parametrize("door", DOORS)
def test_only_a_files_separator_settles_a_lone_thousand(doors, door):
    is_csv = door in ("file", "csv_body")
    assert outcome(doors, door, "number", ["1,234"]) == (1234 if is_csv else REFUSED)


@pytest.mark.parametrize(
    ("name", "cell", "in_a_table"),
    [
        ("number", "50%", 0.5),
        ("number", "-$12", -12),
        ("number", "1'234.5 €", 1234.5),
        ("date", "1/31/24", JANUARY_31),
        ("date", 20240131, JANUARY_31),
    ],
)
@pytest.mark.parametrize("door", DOORS)
def test_a_row_may_not_rely_on_a_tables_conventions(doors, door, name, cell, in_a_table):
    """An app's scale, currency, century or epoch need not be that of the training table."""
    assert outcome(doors, door, name, [cell]) == (in_a_table if door in TABLE_DOORS else REFUSED)


@pytest.mark.parametrize("seconds", [34_200, "34200"])
@pytest.mark.parametrize("door", DOORS)
def test_a_bare_number_is_seconds_in_a_row_but_not_in_a_table(doors, door, seconds):
    """A sheet's column of times may count hours, or shares of a day."""
    assert outcome(doors, door, "clock", [seconds]) == (REFUSED if door in TABLE_DOORS else 34_200)
