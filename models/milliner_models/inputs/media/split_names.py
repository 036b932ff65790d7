"""Which part of a data set a name stands for: `training_set`, `seg_test`, `val2017`."""

import re
import unicodedata
from typing import Literal, TypeAlias

from milliner_models.columns.matching import name_words

SplitName: TypeAlias = Literal["train", "validation", "test"]

# Of two in one name, as in `train_val`, the earlier here counts.
_WORDS: dict[SplitName, str] = {
    "train": "train|training|trainings|trainval|trn|entrenamiento|entrainement|treino|treinamento"
    "|训练集?",
    "validation": "val|valid|validate|validating|validation|dev|devel|development|validacion"
    "|validacao|validierung|验证集?",
    "test": "test|tests|testing|tst|eval|evaluation|holdout|heldout|hold out|held out|pred|predict"
    "|prediction|predictions|inference|prueba|pruebas|teste|测试集?",
}
_ENDINGS = "sets?|data|dataset|daten|images?|imgs?|files|audio"
_PATTERNS = {
    split: re.compile(rf"(?<![a-z])({words})({_ENDINGS})?(?![a-z])")
    for split, words in _WORDS.items()
}
_ACCENTS = re.compile("[\u0300-\u036f]")


def split_of(name: str) -> SplitName | None:
    words = name_words(_ACCENTS.sub("", unicodedata.normalize("NFKD", name)))
    return next((split for split, pattern in _PATTERNS.items() if pattern.search(words)), None)
