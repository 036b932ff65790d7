"""Made-up reviews, whose words say something of their targets."""

import numpy as np
import polars as pl

MOODS = {"bad": ("bad", "坏", "👎"), "fair": ("okay", "中", "😐"), "good": ("good", "好", "👍")}
FILLERS = [f"{start}{end}" for start in ("ba", "ko", "mi", "tu", "re") for end in "lmnprstv"]


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(FILLERS, 6)) for _ in range(rows)]


def reviews(rows=300, seed=0):
    """`mood` is written in `review`, but for a tenth of mistakes. `stars` also needs `price`."""
    random = np.random.default_rng(seed)
    mood, price = random.integers(len(MOODS), size=rows), random.normal(size=rows).round(2)
    said = np.where(random.random(rows) < 0.1, random.integers(len(MOODS), size=rows), mood)
    words = [random.choice([*MOODS.values()][each]) for each in said]
    return pl.DataFrame(
        {
            "review": [f"{a} {b}" for a, b in zip(noise(rows, seed + 99), words, strict=True)],
            "price": price,
            "mood": np.array(list(MOODS))[mood],
            "stars": 2.0 * mood + price,
            "angry": mood == 0,
            "happy": mood == 2,
        }
    )
