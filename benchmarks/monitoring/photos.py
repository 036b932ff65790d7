"""A model of photos of waste, given more of its own and then pictures of clothes."""

import tempfile
from collections.abc import Iterator

import numpy as np

import milliner
from benchmarks.harness import DATA, print_table
from benchmarks.monitoring.traffic import Replay
from benchmarks.networks import fashion
from milliner_models.store import Store
from tests.support.pictures import saved

_WINDOWS = 10


def run(seed: int) -> None:
    random = np.random.default_rng(seed)
    own = [path.read_bytes() for path in sorted((DATA / "photos" / "test").glob("*/*"))]
    foreign = [saved(picture.reshape(28, 28)) for picture in fashion.load("t10k")[0][:200]]

    def rows(replay: Replay) -> Iterator[list[object]]:
        for size, others in ((100, 0), (100, 30), (20, 20)):
            alerts = 0
            for _ in range(_WINDOWS):
                window = [own[at] for at in random.permutation(len(own))[: size - others]]
                window += [foreign[at] for at in random.permutation(len(foreign))[:others]]
                alerts += bool(replay.judge(window).alerts)
            yield [size, others, f"{alerts} of {_WINDOWS}"]

    with tempfile.TemporaryDirectory() as store:
        milliner.train(DATA / "photos" / "train", name="m", store=store, quiet=True)
        print_table(["photos", "of clothes", "alerts"], rows(Replay(Store(store), "m")))
