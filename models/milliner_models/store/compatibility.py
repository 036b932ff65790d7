"""Whether callers of one version would still work with another."""

from collections.abc import Iterable, Iterator

from milliner_models.schema import Classification, Multilabel, TableInput, Tensors, tag_of
from milliner_models.store.records import Manifest


def breaking_changes(old: Manifest, new: Manifest) -> list[str]:
    """A phrase for each difference that would break an app built against `old`."""
    return [*_input_changes(old, new), *_output_changes(old, new)]


def _input_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    if type(old.input) is not type(new.input):
        yield f"it takes {tag_of(new.input)} input, not {tag_of(old.input)}"
    elif isinstance(old.input, TableInput) and isinstance(new.input, TableInput):
        yield from _column_changes(old.input, new.input)
    elif isinstance(old.input, Tensors) and old.input != new.input:
        yield "its input tensors differ"
    elif lost := set(getattr(old.input, "languages", ())) - set(
        getattr(new.input, "languages", ())
    ):
        yield f"it no longer takes the languages {_listed(sorted(lost))}"


def _column_changes(old: TableInput, new: TableInput) -> Iterator[str]:
    before = {column.name: column for column in old.columns}
    after = {column.name: column for column in new.columns}
    if added := [name for name in after if name not in before]:
        yield f"it adds the columns {_listed(added)}"
    if removed := [name for name in before if name not in after]:
        yield f"it removes the columns {_listed(removed)}"
    if not added and not removed and list(before) != list(after):
        yield "its columns are in another order"
    for name in (name for name in before if name in after):
        if before[name].type != after[name].type:
            yield f"{name!r} is now a {after[name].type}, not a {before[name].type}"
        elif before[name].optional and not after[name].optional:
            yield f"{name!r} is no longer optional"


def _output_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = old.output, new.output
    if type(before) is not type(after):
        yield f"its task is {tag_of(after)}, not {tag_of(before)}"
    elif getattr(before, "tensors", None) != getattr(after, "tensors", None):
        yield "its output tensors differ"
    elif isinstance(before, Classification | Multilabel) and isinstance(after, type(before)):
        # Compared as text, since Python holds true, 1 and 1.0 equal and JSON decoders do not.
        if repr(before.classes) != repr(after.classes):
            yield f"its classes are {_listed(after.classes)}, not {_listed(before.classes)}"
    elif getattr(before, "width", None) != getattr(after, "width", None):
        yield "it gives another number of features"


def _listed(values: Iterable[object], most: int = 12) -> str:
    texts = [repr(value) for value in values]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
