"""Dates as phones, browsers and databases write them, and the clock on which they are read."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from babel.dates import format_date, format_time

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.registry import type_of
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.spec.schema import Column, Spelling
from tests.support.cells import learned, read, retrained

MOMENTS = [datetime(2022, 1, 3, 0, 7, 9) + n * timedelta(9, 26_161) for n in range(60)]
NEW_YORK = ZoneInfo("America/New_York")


def days(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (moment - datetime(1970, 1, 1)) / timedelta(1)


def on(timezone, **spelling):
    return Column("x", "date", spelling=Spelling(timezone=timezone, **spelling))


@pytest.mark.parametrize(
    "written",
    [
        "%a %b %d %Y %H:%M:%S GMT+0200 (Eastern European Standard Time)",
        "%Y-%m-%d %H:%M:%S +0000",
        "%b %-d, %Y at %-I:%M:%S\u202f%p",
        "%A, %B %-d, %Y at %-I:%M:%S %p Pacific Standard Time",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0530 %Y",
        "%a %b %d %H:%M:%S CET %Y",
        "%Y/%m/%d %I:%M:%S %p GMT-3",
        "%Y-%m-%dT%H:%M:%S.000+09:00[Asia/Tokyo]",
        "%Y-%m-%d %H:%M:%S.000000 America/Chicago",
        "%Y-%m-%d %H:%M:%S.000000000 +0800 CST",
        "%Y:%m:%d %H:%M:%S",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%d%b%Y:%H:%M:%S",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%Y-%m-%d-%H.%M.%S",
        "%Y%m%d_%H%M%S",
        "%y/%m/%d %H:%M:%S",
        "%H:%M:%S %d/%m/%Y",
        "%Y年%-m月%-d日 %H時%M分%S秒",
        "%-d. %-m. %Y %-H.%M.%S",
    ],
)
def test_a_timestamp_is_read_as_it_was_written(written):
    cells = [moment.strftime(written) for moment in MOMENTS]
    column, values, _ = learned(cells)
    assert column.type == "date"
    assert values == read(column, cells) == list(map(days, MOMENTS))


@pytest.mark.parametrize("locale", ["de", "fr", "es_MX", "pl", "hr", "ru", "ko", "zh_Hant", "ar"])
@pytest.mark.parametrize("length", ["medium", "full"])
def test_other_languages_are_read(locale, length):
    cells = [
        f"{format_date(moment, length, locale)} {format_time(moment, 'medium', None, locale)}"
        for moment in MOMENTS
    ]
    column, values, _ = learned(cells)
    assert values == read(column, cells) == list(map(days, MOMENTS))


def test_a_word_on_which_languages_differ_needs_trainings_language():
    assert read(on(None), ["5. März 2024"]) == [days("2024-03-05")]
    assert read(on(None, language="pl"), ["5 lip 2024"]) == [days("2024-07-05")]
    assert read(on(None, language="hr"), ["5 lip 2024"]) == [days("2024-06-05")]
    with pytest.raises(InvalidInput, match="is not a date"):
        read(on(None), ["5 lip 2024"])


@pytest.mark.parametrize(
    "text",
    [
        *("12", "May", "May 2024", "2024-05", "31 Jul", "17:06", "31 Jul 17:06", "today", "1.2.24"),
        *(
            "10.12.19.22",
            "555-12-1234",
            "31 Jul 2024 17",
            "31 Jul 2024 17:06 AM",
            "12 of 13 in 2024",
        ),
        *("2024-07-31 to 2024-08-15", "31 Jul 2024 5:06 perhaps", "2024/07/31 25:00", "1,12,2024"),
    ],
)
def test_no_part_of_a_date_is_invented_or_ignored(text):
    with pytest.raises(InvalidInput, match="is not a date"):
        read(on("local", date_order="d/m/y"), [text])


def test_trainings_order_reads_later_dates_and_refuses_the_other():
    column, _, _ = learned([moment.strftime("%m/%d/%Y") for moment in MOMENTS])
    assert read(column, ["03/04/2023", "3/4/23", "2023-03-04"]) == [days("2023-03-04")] * 3
    assert read(column, ["04.03.2023", "4 Mar 2023"]) == [days("2023-03-04")] * 2
    with pytest.raises(InvalidInput, match=r"Row 1.*'x'.*does not have the month first"):
        read(column, ["03/04/2023", "31/01/2023"])


def test_one_date_in_the_other_order_is_refused_and_turns_no_other():
    cells = [moment.strftime("%d/%m/%Y") for moment in MOMENTS]
    with pytest.raises(InvalidInput, match=r"Row 60.*does not have the day first"):
        learned([*cells, "01/31/2023"])


def test_a_retrain_in_another_order_leaves_callers_theirs():
    live, _, _ = learned([moment.strftime("%m/%d/%Y") for moment in MOMENTS])
    column, values, notes = retrained(live, [moment.strftime("%d/%m/%Y") for moment in MOMENTS])
    assert values == [days(moment) // 1 for moment in MOMENTS]
    assert column.spelling == live.spelling and "still read as m/d/y" in notes[0]
    for type in (None, "date"):
        assert learned(["03/04/2023", "05/04/2023"], type=type, live=live)[1][0] == days(
            "2023-03-04"
        )


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("dob", range(1931, 2009)),
        ("Birthday", range(1940, 1949)),
        ("built", range(1925, 2004)),
        ("expires", range(2024, 2041)),
        ("signed", range(1995, 2025)),
    ],
)
def test_two_digit_years_fall_where_the_column_makes_sense(name, years):
    column, values, _ = learned(cells := [f"25/03/{year % 100:02}" for year in years], name)
    assert values == read(column, cells) == [days(datetime(year, 3, 25)) for year in years]


EIGHT = days("2024-07-01T08:00")


def test_local_times_take_a_requests_own_clock():
    column, _, _ = learned([str(moment) for moment in MOMENTS])
    later = ["2024-07-01T08:00:00-04:00", "2024-07-01 08:00Z", "Jul 1, 2024 8:00 AM CST"]
    assert read(column, [*later, "2024-07-01T08:00"]) == [EIGHT] * 4


def test_instants_in_utc_stay_there_unless_a_zone_is_named():
    cells = [f"{moment.isoformat()}Z" for moment in MOMENTS]
    later = ["2024-07-01T12:00:00Z", "2024-07-01T08:00-04:00", "1 Jul 2024 5:00 AM PDT"]
    assert read(learned(cells)[0], later) == [days("2024-07-01T12:00")] * 3
    column, values, _ = learned(cells, timezone="America/New_York")
    there = [moment.replace(tzinfo=UTC).astimezone(NEW_YORK) for moment in MOMENTS]
    assert values == [days(moment.replace(tzinfo=None)) for moment in there]
    assert read(column, [*later, "2024-07-01 08:00", "2024-07-01 8:00 EDT"]) == [EIGHT] * 5
    assert retrained(column, cells)[1] == values
    with pytest.raises(InvalidInput, match="CST, whose offset is not certain"):
        read(column, ["2024-07-01 08:00 CST"])


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, lambda times: list(map(str, times))])
def test_offsets_show_their_zone(form):
    column, values, _ = learned(form([moment.replace(tzinfo=NEW_YORK) for moment in MOMENTS]))
    assert values == list(map(days, MOMENTS))
    assert read(column, ["2024-07-01T12:00Z", "2024-07-01T08:00-04:00"]) == [EIGHT] * 2


def test_one_offset_allows_for_another_season():
    column, _, _ = learned([f"{moment}-05:00" for moment in MOMENTS])
    later = ["2024-07-01T08:00-04:00", "2024-07-01T13:00Z", "2024-07-01T15:00+02:00"]
    assert read(column, later) == [EIGHT] * 3


def test_times_from_all_over_the_world_keep_their_own_clocks():
    cells = [f"{moment}{n % 19 - 9:+03}:00" for n, moment in enumerate(MOMENTS)]
    assert learned(cells)[1] == list(map(days, MOMENTS))


def test_an_unknown_zone_is_named():
    with pytest.raises(InvalidInput, match=r"'Europe/Pariss' is no time zone.*'Europe/Paris'"):
        learned([str(moment) for moment in MOMENTS], timezone="Europe/Pariss")
    with pytest.raises(DamagedModel, match="Mars/Olympus"):
        type_of(on("Mars/Olympus"))


SECONDS = [round(days(moment) * 86_400) for moment in MOMENTS]


@pytest.mark.parametrize(
    ("name", "scale"), [("created_at", 1000), ("timestamp", 1), ("eventTime", 10**6), ("ts", 10**9)]
)
def test_unix_time_under_a_name_that_says_so_is_a_date(name, scale):
    column, values, _ = learned(counts := [seconds * scale for seconds in SECONDS], name)
    assert values == read(column, counts) == pytest.approx(list(map(days, MOMENTS)), abs=1e-9)
    assert read(column, [str(counts[0]), str(MOMENTS[0])]) == pytest.approx(
        [values[0]] * 2, abs=1e-9
    )
    with pytest.raises(InvalidInput, match="plausible count of epoch"):
        read(column, [SECONDS[0] * (1000 if scale == 1 else 1)])
    assert retrained(column, SECONDS)[1] == pytest.approx(values, abs=1e-9)
    shifted = learned(counts, name, timezone="+05:30")[1]
    np.testing.assert_allclose(np.subtract(shifted, values) * 24, 5.5)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("revenue", SECONDS),
        ("bytes_used", SECONDS),
        ("response_time", SECONDS),
        ("created_at", list(range(5, 900, 15))),
    ],
)
def test_other_numbers_are_no_instants(name, cells):
    assert learned(cells, name)[0].type == "number"


def test_digits_under_a_dates_name_are_dates():
    column, values, _ = learned([int(moment.strftime("%Y%m%d")) for moment in MOMENTS], "date")
    assert values == [days(moment) // 1 for moment in MOMENTS]
    assert read(column, [20240131]) == [days("2024-01-31")]


def test_the_example_is_read_back_as_it_was_meant():
    for timezone in (None, "Asia/Tokyo", "local"):
        column, values, _ = learned([f"{moment}Z" for moment in MOMENTS], timezone=timezone)
        assert read(column, [column.example, column.example[:19]]) == [values[30]] * 2


def test_the_onnx_file_lists_what_its_caller_must_do_first():
    column, _, _ = learned(SECONDS, "created_at", timezone="Asia/Tokyo")
    assert type_of(column).preparation() == [
        {"do": "read_in", "unit": "epoch seconds"},
        {"do": "wall_clock", "timezone": "Asia/Tokyo"},
        {"do": "days_since_1970"},
        {"do": "subtract", "offset": column.offset},
    ]


def test_english_and_numbers_need_no_locale_data():
    program = (
        "import sys; from milliner_models.columns.date.grammar import *\n"
        "for text in ('31 Jan 2024 9:30 PM GMT+1', '1/31/24'): parse_date(text, Spelling())\n"
        "assert not {'babel', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_training_on_usual_columns_needs_no_locale_data():
    program = """
import sys
from tests.support.cells import learned
for text in ("2024-01-{}T09:30:00Z", "Jan {}, 2024", "store_{}", "{} kg", "{}h 5m", "${}.50"):
    learned([text.format(10 + n % 15) for n in range(60)])
assert "babel" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])


def test_a_cell_in_an_unknown_zone_is_refused():
    with pytest.raises(UnreadableCell):
        type_of(on(None)).read_cell("2024-07-01 08:00 No/Such_Place")
