"""The learner that reads a table's text, around the one that the options ask for."""

from dataclasses import replace

from msgspec import structs

from milliner_models.columns.matching import name_words
from milliner_models.spec.schema import Classification, TableInput, Target
from milliner_training.core.examples import Dataset
from milliner_training.core.learner import Learner
from milliner_training.core.options import Options
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.learners.text.embedding import Limits
from milliner_training.learners.text.selection import Rules
from milliner_training.learners.text.with_text import TextColumns, WithText


def without_text(dataset: Dataset) -> Dataset:
    """With its other columns in the places that the inner learner finds them in."""
    table, examples = dataset.input, dataset.examples
    assert isinstance(table, TableInput)
    others = [place for place in range(len(table.columns)) if place not in table.text_places]
    levels = tuple(table.levels[place] for place in others)
    return replace(
        dataset,
        input=structs.replace(table, columns=tuple(table.columns[place] for place in others)),
        examples=examples.with_columns(
            examples.values[:, others], levels, (examples.column_signs[at] for at in others)
        ),
        hidden=tuple(others.index(place) for place in dataset.hidden if place in others),
    )


def text_scores_for(inner: Learner, dataset: Dataset) -> Learner:
    """`inner` takes the texts as trees do, from their n-grams alone."""
    return with_text(inner, Options(name="text", model="boosting"), dataset, None)


def with_text(
    inner: Learner, options: Options, dataset: Dataset, encoder: CachingEncoder | None
) -> Learner:
    table = dataset.input
    assert isinstance(table, TableInput)
    places, must_encode = table.text_places, bool(encoder and options.start_from)
    is_plain = options.degree == 1 and options.select is None
    learner = WithText(
        learner=inner,
        columns=TextColumns(
            places,
            names=tuple(table.columns[place].name for place in places),
            usable=tuple(at for at, place in enumerate(places) if place not in dataset.hidden),
        ),
        # The text model is linear already, and chosen by validation.
        stands_alone=dataset.is_all_text and options.model in ("auto", "linear") and is_plain,
        encoder=encoder,
        rules=Rules(must_encode=must_encode),
        class_names=_class_names(dataset.output),
    )
    if options.model != "auto":
        return learner
    from milliner_training.learners.text.text_search import TEXT_LIMITS, TextSearch

    # A limit that the user sets is for the whole model.
    usual = Limits() if must_encode else TEXT_LIMITS
    names = [name for name in Limits._fields if f"max_{name}" in options.settings]
    limits = usual._replace(**{name: getattr(inner, f"max_{name}") for name in names})
    rules = Rules(limits, must_encode, tries_network=True)
    return structs.replace(TextSearch(**structs.asdict(learner)), rules=rules)


def _class_names(output: Target) -> tuple[str, ...]:
    """`card_arrival` is "card arrival". Numbers and booleans say nothing of a text."""
    if not isinstance(output, Classification) or not isinstance(output.classes[0], str):
        return ()
    return tuple(name_words(str(name)) for name in output.classes)
