"""A made-up table with secrets in it, on which 0.2.0 trained tests/stored/0.2.0/patients."""

import numpy as np
import pandas as pd

ROWS = 401
NOTE, RARE_WARD, GAP_WORD, STRAY_CLASS = "carries-HIV", "isolation", "on dialysis", "see coroner"


def patients():
    """A `contact` has up to three rows, which tells much of `fate`. Each median is one row's."""
    random = np.random.default_rng(0)
    people = np.concatenate([np.arange(200), np.arange(150), np.arange(51)])
    ward = random.choice(["east", "west", "north"], ROWS).astype(object)
    ward[:4] = RARE_WARD
    note = random.choice(["", "smoker", "athlete"], ROWS).astype(object)
    note[10:18] = [NOTE, *(f"allergy-{letter}" for letter in "abcdefg")]
    is_frail = random.random(200)[people] < 0.5
    days = random.choice(20_000, ROWS, replace=False)
    return pd.DataFrame(
        {
            "contact": [f"person{n}@example.com" for n in people],
            "ward": ward,
            "note": note,
            "salary": random.uniform(20_000, 90_000, ROWS).round(2),
            "policy": 7_000_000_000 + random.choice(10**7, ROWS, replace=False),
            "born": (np.datetime64("1940-01-01") + days).astype(str),
            "fate": np.where(is_frail | (ward == "east"), "returns", "recovers"),
        }
    )


def secrets():
    table = patients()
    medians = [sorted(table[name])[ROWS // 2] for name in ("salary", "policy", "born")]
    largest = [table[name].max() for name in ("salary", "policy", "born")]
    return ["@example.com", "allergy-", NOTE, RARE_WARD, *map(str, medians + largest)]
