"""How a table's rows depend on each other: by subject, as copies, and through time."""

from dataclasses import replace

import numpy as np

from milliner_models.columns.table import counted, shown
from milliner_models.errors import listed
from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Dataset
from milliner_training.data.tables.copies import find_copies
from milliner_training.data.tables.subjects import Subjects

_UNDO = "(--group none undoes this)"


def with_subjects(dataset: Dataset, subjects: Subjects) -> Dataset:
    count = int(np.count_nonzero(np.bincount(subjects.groups)))
    note = (
        f"Grouped by {shown(subjects.name)}: the rows are about {counted(count, 'subject')}, and "
        f"each stays on one side of every split. Nothing is learned from "
        f"{listed([shown(name) for name in subjects.identifiers], 4)} {_UNDO}."
    )
    examples = replace(dataset.examples, groups=subjects.groups)
    return replace(dataset, examples=examples, notes=[*dataset.notes, note])


def with_copies(dataset: Dataset) -> Dataset:
    """Groups that the dataset has already stay, since a row's copies have its subject too."""
    examples = dataset.examples
    assert isinstance(dataset.input, TableInput)
    names = [column.name for column in dataset.input.columns]
    copies = find_copies(examples, names, near=examples.groups is None)
    if copies is None:
        return dataset
    firsts = np.unique(copies.groups, return_index=True)[1]
    repeats = len(examples) - len(firsts)
    if copies.moving:
        moving = listed([shown(name) for name in copies.moving], 4)
        note = (
            f"{counted(repeats, 'row')} repeat another in all but {moving}, as one subject's do. "
        )
        note += f"Such rows stay on one side of every split {_UNDO}."
        return replace(
            dataset, examples=replace(examples, groups=copies.groups), notes=[*dataset.notes, note]
        )
    note = f"{counted(repeats, 'row')} are copies of another. Copies stay on one side of every "
    note += f"split, and count once in the test {_UNDO}."
    is_copy = np.ones(len(examples), bool)
    is_copy[firsts] = False
    if examples.groups is None:
        examples = replace(examples, groups=copies.groups)
    return replace(dataset, examples=examples, is_copy=is_copy, notes=[*dataset.notes, note])
