"""Which columns are taken for free text, and how rows that share a text are split."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from milliner_models.columns.text.grammar import LONGEST_TEXT
from milliner_models.spec.schema import Column, TableInput
from milliner_training.data.tables import load_table

ENGLISH = [
    "my",
    "card",
    "parcel",
    "refund",
    "is",
    "was",
    "never",
    "late",
    "lost",
    "broken",
    "again",
    "today",
    "please",
    "help",
    "why",
]
RUSSIAN = [
    "моя",
    "карта",
    "посылка",
    "возврат",
    "не",
    "пришла",
    "опять",
    "сегодня",
    "почему",
    "помогите",
    "сломан",
    "где",
]
HINDI = ["मेरा", "कार्ड", "पैसा", "वापस", "नहीं", "आया", "आज", "फिर", "क्यों", "मदद", "कीजिए", "कहाँ"]
CHINESE = [
    "我的",
    "银行卡",
    "包裹",
    "退款",
    "没有",
    "收到",
    "今天",
    "为什么",
    "坏了",
    "请",
    "帮助",
    "很慢",
]
THAI = [
    "บัตร",
    "ของฉัน",
    "พัสดุ",
    "คืนเงิน",
    "ยังไม่",
    "ได้รับ",
    "วันนี้",
    "ทำไม",
    "เสีย",
    "กรุณา",
    "ช่วย",
    "ช้ามาก",
]
EMOJI = list("😀😡🔥👍👎💔🎉🙏🤔🚗🍕🌧")
ROWS = 300


def written(words, length, between=" ", count=ROWS, seed=0):
    random = np.random.default_rng(seed)
    return [between.join(random.choice(words, length)) for _ in range(count)]


def drawn(values, count=ROWS):
    return np.random.default_rng(1).choice(values, count).tolist()


def loaded(cells, name="x", y=None, **options):
    random = np.random.default_rng(2)
    y = random.integers(2, size=len(cells)) if y is None else y
    frame = pd.DataFrame({name: cells, "amount": random.random(len(cells)), "y": y})
    return load_table(frame, targets=["y"], **options)


def type_of(cells, **options):
    first = loaded(cells, **options).input.columns[0]
    return None if first.name == "amount" else first.type


@pytest.mark.parametrize(
    "cells",
    [
        written(ENGLISH, 8),
        written(ENGLISH, 2),
        written(RUSSIAN, 5),
        written(HINDI, 5),
        written(CHINESE, 5, ""),
        written(THAI, 5, ""),
        written(EMOJI, 4),
        written(ENGLISH, 6, count=10),
        [f"POS {n * 37} {text.upper()} 12/03" for n, text in enumerate(written(ENGLISH, 2))],
        # Most rows are empty, or say the same.
        written(ENGLISH, 8, count=30) + [None] * 270,
        written(ENGLISH, 8, count=40) + ["no comment"] * 260,
        drawn(written(ENGLISH, 6, count=100), 2000),
    ],
)
def test_free_text_is_found(cells):
    assert type_of(cells) == "text"


@pytest.mark.parametrize(
    "cells",
    [
        drawn(["I strongly agree with this", "I do not agree at all", "I have no view on it"]),
        drawn(["I strongly agree with this", "I do not agree at all", "I have no view on it"], 9),
        drawn(written(ENGLISH, 2, count=40)),
        drawn(written(CHINESE, 2, "", count=30)),
        drawn(ENGLISH),
        pd.Categorical(drawn(written(ENGLISH, 6, count=100), 2000)),
    ],
)
def test_values_that_recur_stay_categories(cells):
    assert type_of(cells) == "category"


def test_codes_are_left_out_with_advice_that_works():
    codes = [f"{text}{n}" for n, text in enumerate(written(ENGLISH, 2, "-"))]
    assert "--type 'x=text' keeps it" in loaded(codes).notes[0]
    assert type_of(codes, types={"x": "text"}) == "text"


def test_texts_are_trimmed_composed_and_cut():
    cells = [*written(ENGLISH, 8), unicodedata.normalize("NFD", " café "), "NA", "a" * 9000]
    dataset = loaded(cells)
    assert dataset.examples.texts[-3:, 0].tolist() == ["café", "", "a" * LONGEST_TEXT]
    assert dataset.input.columns[0].example is None
    assert any("only the first 5,000 characters of 1 text" in note for note in dataset.notes)


def test_a_persons_name_is_a_subject_and_a_shared_sentence_is_learned_from():
    names = written([word.title() for word in ENGLISH], 3, count=200)
    dataset = loaded(drawn(names), "customer_name")
    assert [column.name for column in dataset.input.columns] == ["amount"]
    assert dataset.examples.groups is not None

    reviews = written(ENGLISH, 9, count=200)
    rows = np.array(drawn(range(200)))
    dataset = loaded([reviews[row] for row in rows], "review", y=rows % 2)
    assert dataset.input.columns[0].type == "text"
    groups = dataset.examples.groups
    assert len(set(zip(groups, rows, strict=True))) == len(set(groups)) == len(set(rows))


def test_copied_texts_are_copies_and_a_stock_answer_is_not():
    texts, y = written(ENGLISH, 9), np.arange(ROWS) < 30
    rows = np.r_[np.arange(ROWS), np.tile(np.arange(30), 5)]
    copied = pd.DataFrame({"x": np.array(texts)[rows], "y": y[rows]})
    assert load_table(copied, targets=["y"]).has_copies
    stock = pd.DataFrame({"x": texts + ["yes please"] * 900, "y": [*y, *[False] * 900]})
    assert load_table(stock, targets=["y"]).examples.groups is None


def test_a_retrain_keeps_what_live_takes():
    cells = written(ENGLISH, 8)
    output, amount = loaded(cells).output, Column("amount", "number")
    older = {"inherit": (TableInput((amount,)), output), "left_out_before": None}
    assert type_of(cells, **older) is None
    assert loaded(cells, **older, types={"x": "text"}).input.text_places == (1,)

    live = TableInput((Column("x", "category", categories=(cells[0],)), amount))
    dataset = loaded(cells, inherit=(live, output))
    assert dataset.input.columns[0].type == "category"
    assert any("--type 'x=text' learns from its words" in note for note in dataset.notes)
