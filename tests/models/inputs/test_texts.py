"""Rows with text, as the decoder of rows and the encoder of tables give them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.columns.text.grammar import LONGEST_TEXT, clean_text
from milliner_models.inputs.encoder import encode_frame
from milliner_models.spec.predictions import Notice
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import Column, TableInput

TICKETS = TableInput(
    (Column("title", "text"), Column("n", "number"), Column("body", "text", True, True))
)


@pytest.mark.parametrize("copies", [1, 2000])
@pytest.mark.parametrize("form", [list, pl.DataFrame])
def test_texts_go_beside_their_lengths(form, copies):
    rows = [
        {"title": " Cafe\u0301 ", "n": 1, "body": None},
        {"title": "", "n": 2, "body": "x" * (LONGEST_TEXT + 1)},
    ]
    values, warnings = encode_frame(form(rows * copies), TICKETS)
    assert texts_of(values).tolist() == [["Café", ""], ["", "x" * LONGEST_TEXT]] * copies
    lengths = [[4, 1, np.nan], [np.nan, 2, LONGEST_TEXT]] * copies
    np.testing.assert_array_equal(values_of(values), lengths)
    assert warnings[:2] == [Notice(1, "title", "unexpected_missing"), Notice(1, "body", "text_cut")]


@given(st.lists(st.sampled_from([*"ae \r\n\0\u0301\u0323\ud83d\ude00😀", "NA", "y" * 4997])))
def test_a_text_that_was_read_reads_as_itself(pieces):
    text, _ = clean_text("".join(pieces))
    assert clean_text(text) == (text, False)


def test_a_phones_quotation_marks_are_the_usual_ones():
    assert clean_text("I can’t find “my card”") == ('I can\'t find "my card"', False)


def test_a_pile_of_marks_is_thinned_but_emoji_are_not():
    assert len(clean_text("q" + "\u0301\u0323" * 9000)[0]) == 31
    assert clean_text("😀👍🏽" * 100) == ("😀👍🏽" * 100, False)
