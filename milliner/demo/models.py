"""The models of `milliner demo`. One that is already in the store is left as it is."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from milliner.terminal import say
from milliner_models.errors import NotFound, explained
from milliner_models.store import Store

PENGUINS = Path(__file__).parents[1] / "data" / "penguins.csv"
SPEECH, SPEECH_STAND_IN = "hf:onnx-community/moonshine-base-ONNX", "hf:openai/whisper-base"


def add_examples(store: Store, scratch: Path) -> None:
    from milliner.demo.loop import show_loop

    makers: dict[str, Callable[[Store], object]] = {
        "penguins": _penguins,
        "digits": train_digits,
        "speech": _speech,
    }
    for name, make in makers.items():
        if store.live(name) is None:
            with _section(name):
                say(str(make(store)))
    with _section("the loop after launch"):
        show_loop(PENGUINS, scratch)


@contextlib.contextmanager
def _section(title: str) -> Iterator[None]:
    say(f"\n== {title}")
    try:
        yield
    except Exception as error:  # with no network there is no speech, but there is a demo
        say(f"Going on without {title}. {explained(error)}")


def _penguins(store: Store) -> object:
    from milliner_training.core.options import Options
    from milliner_training.pipeline.train import train
    from milliner_training.report.build import build_report

    options = Options(name="penguins", target="species", model="boosting")
    return train(PENGUINS, options, store, reporter=build_report, say=say)


def train_digits(store: Store) -> object:
    from milliner.demo.digits import digit_demo
    from milliner_training.core.options import Options
    from milliner_training.pipeline.train import train
    from milliner_training.report.build import build_report

    return train(
        None,
        Options(name="digits", model="cnn"),
        store,
        reporter=build_report,
        say=say,
        planned=digit_demo(),
    )


def _speech(store: Store) -> object:
    from milliner_models.importers.importing import import_model

    say("Downloading a pretrained speech model, about 250 MB.")
    try:
        return import_model(store, "speech", SPEECH)
    except NotFound:
        return import_model(store, "speech", SPEECH_STAND_IN)
