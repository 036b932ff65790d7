"""Whether callers of one version would still work with another."""

from collections.abc import Iterable, Iterator

from milliner_models.errors import listed
from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    Classification,
    Features,
    Multilabel,
    SpeechInput,
    Spelling,
    TableInput,
    TensorOutputs,
    Tensors,
    tag_of,
)
from milliner_models.store.records import Manifest


def breaking_changes(old: Manifest, new: Manifest) -> list[str]:
    """A phrase for each difference that would break an app built against `old`."""
    return [*_input_changes(old.input, new.input), *_output_changes(old.output, new.output)]


def _input_changes(old: AnyInput, new: AnyInput) -> Iterator[str]:
    match old, new:
        case _ if type(old) is not type(new):
            yield f"it takes {tag_of(new)} input, not {tag_of(old)}"
        case TableInput() as before, TableInput() as after:
            yield from _column_changes(before, after)
        case SpeechInput(spoken), SpeechInput(kept) if lost := set(spoken) - set(kept):
            yield f"it no longer takes the languages {_quoted(sorted(lost))}"
        case Tensors(), _ if old != new:
            yield "its input tensors differ"


def _column_changes(old: TableInput, new: TableInput) -> Iterator[str]:
    before = {column.name: column for column in old.columns}
    after = {column.name: column for column in new.columns}
    if added := [name for name in after if name not in before]:
        yield f"it adds the columns {_quoted(added)}"
    if removed := [name for name in before if name not in after]:
        yield f"it removes the columns {_quoted(removed)}"
    if not added and not removed and list(before) != list(after):
        yield "its columns are in another order"
    for name in (name for name in before if name in after):
        if before[name].type != after[name].type:
            yield f"{name!r} is now a {after[name].type}, not a {before[name].type}"
        elif before[name].unit not in (None, after[name].unit):
            yield f"{name!r} is no longer in {before[name].unit}"
        elif before[name].optional and not after[name].optional:
            yield f"{name!r} is no longer optional"
        elif change := _spelling_change(before[name].spelling, after[name].spelling):
            yield f"{name!r} is read with another {change}"


def _spelling_change(old: Spelling | None, new: Spelling | None) -> str | None:
    """What would give a caller's cell another value, or have it refused."""
    if old is None or new is None:
        return None
    changes = {
        "decimal mark": old.decimal != new.decimal,
        "rule for percentages": old.percent != new.percent,
        "time zone": old.timezone != new.timezone,
        "currency": old.currency not in (None, new.currency),
        "order of day and month": old.date_order not in (None, new.date_order),
    }
    return next((what for what, has_changed in changes.items() if has_changed), None)


def _output_changes(old: AnyOutput, new: AnyOutput) -> Iterator[str]:
    if type(old) is not type(new):
        yield f"its task is {tag_of(new)}, not {tag_of(old)}"
    elif isinstance(old, Classification | Multilabel) and isinstance(new, type(old)):
        # Compared as text, since Python holds true, 1 and 1.0 equal and JSON decoders do not.
        if repr(old.classes) != repr(new.classes):
            yield f"its classes are {_quoted(new.classes)}, not {_quoted(old.classes)}"
    elif isinstance(old, TensorOutputs) and old != new:
        yield "its output tensors differ"
    elif isinstance(old, Features) and old != new:
        yield "it gives another number of features"


def _quoted(values: Iterable[object]) -> str:
    return listed([repr(value) for value in values], 12)
