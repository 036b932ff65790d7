"""Every interface, to models that answer with what they were given."""

import contextlib
import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl

import milliner
from milliner_models.spec.description import Description
from milliner_models.spec.predictions import Notice
from milliner_models.spec.schema import Features, TableInput
from milliner_models.steps.features import Select
from milliner_models.store import Store
from milliner_models.store.rollout import release
from tests.support.server import serving
from tests.support.text_echo import text_echo


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


class Doors:
    """Each gives `(predictions, warnings)`, or raises with the error's code."""

    def __init__(self, store, names, server, folder):
        self.server, self.folder = server, folder
        self.location = store.location
        self.models = {name: milliner.load(name, store=store.location) for name in names}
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
        values = np.reshape(reply["outputs"][0]["data"], (len(rows), -1)).tolist()
        return values, [Notice(**warning) for warning in warnings]

    def client(self, name, rows):
        return self._in_python(self.sdk.predict(name, pd.DataFrame(rows)))

    def _in_python(self, answer):
        return answer.predictions, answer.warnings

    def _v1(self, reply):
        content = self._content(reply)
        return content["predictions"], [Notice(**warning) for warning in content["warnings"]]

    def _content(self, reply):
        if not reply.ok:
            error = reply.json()
            raise milliner.MillinerError(**{"message": error.pop("error")} | error)
        return reply.json()


TABLE_DOORS = ("file", "pandas", "polars", "csv_body")
DOORS = (*TABLE_DOORS, "dicts", "json", "v2", "client")


@contextlib.contextmanager
def open_doors(tables, folder):
    """`tables` has each model's columns, by its name."""
    store = Store(folder / "store")
    for name, columns in tables.items():
        table = TableInput(tuple(columns))
        places = np.arange(len(columns), dtype=np.int32)
        echo = text_echo(table) if table.text_places else Select(places)
        output = Features(*echo.check(table.shape))
        description = Description(input=table, output=output, predictor=echo)
        files = {"model.json": description.to_json()}
        release(store, store.add(name, files, runtime="described", input=table, output=output))
    with serving(store) as server:
        yield Doors(store, tables, server, folder)
