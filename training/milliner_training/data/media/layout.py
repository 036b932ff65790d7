"""Which of a folder's sub-folders are classes, which are splits, and which only wrap others."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from milliner_models.columns.matching import fold
from milliner_models.inputs.media.folders import Tree, files_in, is_document
from milliner_models.inputs.media.split_names import SplitName, split_of

# Whether a name is known to be a class's.
IsClass: TypeAlias = Callable[[str], bool]


class Part(NamedTuple):
    """Files by class. `name` is its folder as a message shows it, or "" for a whole data set."""

    name: str
    split: SplitName
    classes: dict[str, list[str]]

    @property
    def filled(self) -> list[str]:
        return [name for name, files in self.classes.items() if files]


def parts_of(tree: Tree, is_class: IsClass) -> list[Part]:
    """A part for each split, or else one for the whole."""
    tree = _unwrapped(tree, is_class)
    return _by_split(tree, is_class) or _by_class_then_split(tree) or [_part("", "train", tree)]


def are_bare_splits(part: Part) -> bool:
    """Whether its classes are no more than train/ and test/, with the files straight inside."""
    splits = list(map(split_of, part.filled))
    kinds = set(splits) - {None}
    return len(kinds) == 3 or ("train" in kinds and len(kinds) == 2 and all(splits))


def _by_split(tree: Tree, is_class: IsClass) -> list[Part]:
    """train/ beside bus/ and car/ is a class, however it is divided inside."""
    folders = _filled(tree)
    splits = {name: split for name in folders if (split := split_of(name))}
    if len(set(splits.values())) < 2:
        return []
    first = min(splits, key=lambda name: ("train", "validation", "test").index(splits[name]))
    classes = set(map(fold, _filled(_unwrapped(folders[first], is_class))))
    if len(classes) < 2:
        return []

    def is_known(name: str) -> bool:
        return is_class(name) or fold(name) in classes

    parts = [_part(f"{n}/", split, _unwrapped(folders[n], is_known)) for n, split in splits.items()]
    # Among many classes, freight_train/ and test_tube/ may each have sub-folders.
    like_them = [name for name in folders if name not in splits and _filled(folders[name])]
    return parts if len(like_them) <= len(splits) else []


def _by_class_then_split(tree: Tree) -> list[Part]:
    """cats/train, cats/test, dogs/train and dogs/test."""
    parts: dict[SplitName, Part] = {}
    for name, folder in _filled(tree).items():
        splits = {inner: split_of(inner) for inner in _filled(folder)}
        if "train" not in splits.values() or any(map(_is_example, folder.values())):
            return []
        for inner, split in splits.items():
            if split is None:
                return []
            part = parts.setdefault(split, Part(f"*/{inner}/", split, {}))
            part.classes.setdefault(name, []).extend(_examples(_filled(folder)[inner]))
    return list(parts.values()) if len(parts) > 1 else []


def _part(name: str, split: SplitName, tree: Tree) -> Part:
    folders = {name: entry for name, entry in tree.items() if not isinstance(entry, str)}
    return Part(name, split, {name: list(_examples(folder)) for name, folder in folders.items()})


def _unwrapped(tree: Tree, is_class: IsClass) -> Tree:
    """An archive often unpacks into a folder of its own: seg_train/seg_train/."""
    while len(folders := _filled(tree)) == 1:
        ((name, inner),) = folders.items()
        if is_class(name) or not _filled(inner):
            break
        tree = inner
    return tree


def _filled(tree: Tree) -> dict[str, Tree]:
    """The sub-folders that hold more than documents."""
    folders = ((name, entry) for name, entry in tree.items() if not isinstance(entry, str))
    return {name: folder for name, folder in folders if any(_examples(folder))}


def _examples(tree: Tree) -> Iterator[str]:
    return filter(_is_example, files_in(tree))


def _is_example(entry: Tree | str) -> bool:
    return isinstance(entry, str) and not is_document(entry)
