"""Part of the examples, for work that does not need them all."""

import numpy as np

from milliner_training.learning import Examples


def sample(examples: Examples, most: int) -> Examples:
    """At most so many, always the same ones. A smaller sample is part of a larger one."""
    if len(examples) <= most:
        return examples
    return examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:most]))
