"""What this process has already paid for."""

import sys


def has_started_numba() -> bool:
    """If not, its first kernel costs a third of a second, or several seconds to compile."""
    return "numba" in sys.modules
