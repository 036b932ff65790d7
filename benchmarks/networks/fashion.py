"""Fashion-MNIST, from Debian's package dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def load(part: str) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """`part` is "train" or "t10k"."""
    if not FOLDER.exists():
        raise SystemExit("This needs Fashion-MNIST: apt-get install dataset-fashion-mnist")
    pictures, labels = (
        np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    return pictures.reshape(-1, 28, 28, 1).copy(), labels.astype(np.int32)
