"""A model of one text, which tells two kinds of command apart."""

from itertools import product

import pandas as pd

import milliner

_OPENINGS = ("", "please ", "could you ", "now ")
_WISHES = {
    "lights": ("turn on the light", "switch off the lamp", "dim the lights"),
    "music": ("play some music", "put on a song", "play my favourite album"),
}
_PLACES = ("", " in the kitchen", " in the bedroom", " upstairs", " for me")


def commands():
    rows = [
        ("".join(parts), intent)
        for intent, wishes in _WISHES.items()
        for parts in product(_OPENINGS, wishes, _PLACES)
    ]
    return pd.DataFrame(rows, columns=["said", "intent"])


def train_commands(store, name="commands", table=None):
    table = commands() if table is None else table
    milliner.train(table, "intent", name=name, model="linear", store=store.location, quiet=True)
