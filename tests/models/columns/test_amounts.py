"""Amounts and durations are read as training spelled them, and no cell decides for another."""

import math
from datetime import timedelta

import numpy as np
import pytest
from babel.numbers import format_currency

from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame
from milliner_models.spec.schema import Column, TableInput, format_for
from milliner_training.data.tables import load_labelled, load_table
from tests.support.cells import learned, read, retrained

AMOUNTS = [round((-1 if n % 7 == 3 else 1) * 1.37 * math.exp(n / 4), 2) for n in range(60)]
# With three decimals, each could be a thousand times as much.
LITRES = [round(1.001 + n * 0.972, 3) for n in range(60)]


def saved(separator, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = (separator.join(f'"{cell}"' for cell in row) for row in [columns, *rows])
    return "\n".join(lines).encode()


def with_commas(numbers):
    return [f"{number:.3f}".replace(".", ",") for number in numbers]


@pytest.mark.parametrize(
    ("currency", "locale"),
    [
        ("USD", "en_US"),
        ("EUR", "de"),
        ("EUR", "fr"),
        ("EUR", "nl"),
        ("CHF", "de_CH"),
        ("BRL", "pt_BR"),
        ("INR", "en_IN"),
        ("SEK", "sv"),
        ("DKK", "da"),
        ("PLN", "pl"),
    ],
)
@pytest.mark.parametrize("style", ["standard", "accounting"])
def test_amounts_are_read_as_each_country_writes_them(currency, locale, style):
    cells = [format_currency(n, currency, locale=locale, format_type=style) for n in AMOUNTS]
    column, values, _ = learned(cells)
    assert values == read(column, cells) == read(column, AMOUNTS) == AMOUNTS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            [" $-   ", " $1,200.50 ", " $(35.00)", "($7.25)", "-$3", "$4-"],
            [0, 1200.5, -35, -7.25, -3, -4],
        ),
        (["-   €", "5,- €", "1.200,50 €", "7,25 €"], [0, 5, 1200.5, 7.25]),
        (["Rs.500", "Rs. 1,20,000.50", "Rs.7.25"], [500, 120_000.5, 7.25]),
        (["１２．５", "１，２３４．５", "٣٫٥"], [12.5, 1234.5, 3.5]),
        ([f"${n}.50 USD" for n in range(20)], [n + 0.5 for n in range(20)]),
        (["$1.2M", "$350K", "$900"], [1.2e6, 350_000, 900]),
        ([f"{n}.5K" for n in range(20)] + ["2M"], [n * 1000 + 500 for n in range(20)] + [2e6]),
        (["1,5E+03", "2,25E-02", "0,125"], [1500, 0.0225, 0.125]),
    ],
)
def test_other_ways_to_write_an_amount(cells, values):
    column, found, _ = learned(cells)
    assert found == read(column, cells) == values


@pytest.mark.parametrize(
    "write",
    [
        lambda span: f"{span // timedelta(hours=1)}:{str(span)[-5:]}",
        str,
        lambda span: f"{span.days} days {str(span)[-8:].strip():0>8}",
        lambda span: f"{span.days}.{str(span)[-8:].strip():0>8}",
        lambda span: f"P{span.days}DT{span.seconds // 60}M{span.seconds % 60}S",
        lambda span: f"{span.days}d {span.seconds // 60}m {span.seconds % 60}s",
        lambda span: (
            f"{span.days * 24} hours, {span.seconds // 60} mins and {span.seconds % 60} sec"
        ),
        lambda span: f"{span.days * 24} Std. {span.seconds // 60} Min. {span.seconds % 60} Sek.",
    ],
)
def test_a_duration_is_its_seconds(write):
    seconds = [61 + 4099 * n for n in range(60)]
    column, values, _ = learned(cells := [write(timedelta(seconds=n)) for n in seconds])
    assert values == read(column, cells) == read(column, seconds) == seconds
    assert read(column, ["PT1H30M", "1h 30m", "1:30:00", "90:00"]) == [5400] * 4


def test_the_lengths_of_videos_are_no_times_of_day():
    assert (
        learned(["4:13", "1:02:03"], "duration")[1] == learned(["4:13", "62:03"])[1] == [253, 3723]
    )


def test_one_odd_cell_changes_no_other():
    cells = [f"{number:.3f}" for number in LITRES]
    live, values, _ = learned(cells)
    assert values == LITRES
    assert read(live, ["50.821", "2,5", 7.402]) == [50.821, 2.5, 7.402]
    assert retrained(live, [*cells, "2,5"])[1] == [*LITRES, 2.5]
    assert learned(saved(",", x=[*cells, "2,5"], other=[0.5] * 61))[1] == [*LITRES, 2.5]
    for reading in (read, retrained):
        with pytest.raises(InvalidInput, match=r"Row 60.*between thousands"):
            reading(live, [*cells, "1.234.567"])
    for odd in ("2,5", "1.234.567"):
        with pytest.raises(InvalidInput, match=r"Row 60.*another decimal mark"):
            learned([*cells, odd])


def test_a_mark_that_training_never_showed_is_read_only_where_the_range_allows_one_reading():
    commas, values, _ = learned(saved(";", x=with_commas(LITRES), n=range(60)))
    assert values == LITRES and format_for(TableInput((commas,))) == 2
    assert read(commas, ["50,821", "50.821", 50.821, "50.8"]) == [50.821, 50.821, 50.821, 50.8]
    points, _, _ = learned(LITRES)
    assert format_for(TableInput((points,))) == 1
    with pytest.raises(InvalidInput, match=r"could be 50821 or 50.821"):
        read(points, ["50,821"])
    assert read(learned([n + 20_000.5 for n in range(0, 60_000, 1000)])[0], ["50,821"]) == [50_821]


def test_a_file_with_semicolons_is_not_trusted_to_have_trainings_marks():
    def later(trained, cells):
        table = TableInput((learned(trained)[0],))
        return encode_frame(saved(";", x=cells, n=cells), table).values[:, 0].tolist()

    assert later(LITRES, ["50,125", "50.125", "1.234,5"]) == [50.125, 50.125, 1234.5]
    assert later(list(range(0, 5000, 70)), ["3.980", "12"]) == [3980, 12]
    with pytest.raises(InvalidInput, match=r"could be 3980 or 3\.98"):
        later([n + 0.5 for n in range(0, 5000, 70)], ["3.980"])
    assert later(saved(";", x=[n + 0.5 for n in range(0, 5000, 70)], n=range(72)), ["3.125"]) == [
        3.125
    ]


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_appears_where_numbers_pass_999_separates_thousands(mark):
    numbers = list(range(500, 3000, 70))
    assert learned([f"{number:,}".replace(",", mark) for number in numbers])[1] == numbers


def test_a_typed_number_among_texts_is_never_thousands():
    column, _, _ = learned(["1.234,5", "50.821", "7"])
    assert read(column, ["50.821", 50.821, "2,5"]) == [50_821, 50.821, 2.5]
    levels = TableInput((Column("x", "category", categories=("1.125", "a")),))
    assert encode_frame({"x": [1.125, "a"]}, levels).values.tolist() == [[0], [1]]


def test_a_retrain_saved_in_another_locale_leaves_callers_theirs():
    live, _, _ = learned(LITRES)
    column, values, notes = retrained(live, saved(";", x=with_commas(LITRES), n=range(60)))
    assert values == LITRES and column.spelling == live.spelling and "requests still" in notes[0]
    german, _, _ = learned(saved(";", x=with_commas(LITRES), n=range(60)))
    assert retrained(german, [f"{number:.3f}" for number in LITRES])[1] == LITRES


PERCENTAGES = [f"{n * 1.5:.1f}%" for n in range(5, 65)]


def test_a_percentage_may_come_as_a_share_but_not_bare():
    column, _, _ = learned(PERCENTAGES)
    assert read(column, ["45%", "45 %", 0.45, "0.45", "450%"]) == [0.45] * 4 + [4.5]
    assert read(column, [column.example]) == [column.example]
    for bare in (45, "45", 2):
        with pytest.raises(InvalidInput, match=r"Row 1.*no percent sign"):
            read(column, [0.5, bare])
    with pytest.raises(InvalidInput, match=r"Row 60.*no percent sign"):
        learned([*PERCENTAGES, "45"])
    with pytest.raises(InvalidInput, match="no percent sign"):
        retrained(column, [45, 50])


def test_only_a_column_of_shares_takes_a_percentage():
    assert read(learned([0.1, 0.25, 0.9])[0], ["45%"]) == [0.45]
    with pytest.raises(InvalidInput, match="in %, where the column is of plain numbers"):
        read(learned([10, 25, 90])[0], ["45%"])
    with pytest.raises(InvalidInput, match=r"Row 60.*in %"):
        learned([*map(str, range(20, 80)), "45%"])


def test_currencies_are_never_merged():
    dollars = [f"${n * 37:,}" for n in range(60)]
    column, _, _ = learned(dollars)
    assert read(column, ["$5", "USD 5", "5 US$", 5]) == [5] * 4
    for other in ("¥500", "CA$5", "5 €"):
        with pytest.raises(InvalidInput, match=r"where the column is in \$"):
            read(column, [other])
    with pytest.raises(InvalidInput, match=r"Row 60.*in €, where the column is in \$"):
        learned([*dollars, "€5"])
    with pytest.raises(InvalidInput, match=r"in £, where the column is in \$") as error:
        learned([*dollars, *(f"£{n * 41:,}" for n in range(40))])
    assert "identifier" not in str(error.value)
    with pytest.raises(InvalidInput, match=r"'EUR 1.50', which is not a number in USD"):
        learned([f"{'EUR' if n % 3 == 1 else 'USD'} {n}.50" for n in range(50)])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("appVersion", ["2.9", "2.10", "2.1"]),
        ("os", ["17.1", "17.2"]),
        ("sdk_version", ["10.11.12", "11.10.10"]),
        ("x", ["3.1", "3.10", "3.9"]),
    ],
)
def test_versions_are_kept_apart(name, cells):
    file = saved(",", **{name: cells * 20}, y=[0, 1] * 10 * len(cells)).replace(b'"', b"")
    (column,) = load_table(file, targets=["y"]).input.columns
    assert sorted(column.categories) == sorted(cells)


def test_prices_with_and_without_a_last_zero_are_no_versions():
    assert learned(["1.1", "1.10", "2.05", "3.75"], "price")[1] == [1.1, 1.1, 2.05, 3.75]


def test_a_given_type_takes_words_for_gaps_from_then_on():
    cells = [*map(str, range(20, 80)), "Unknown", "not asked"]
    with pytest.raises(InvalidInput, match="--type 'age=number' takes such words for gaps"):
        learned(cells, "age")
    column, values, notes = learned(cells, "age", type="number")
    assert np.isnan(values[-2:]).all() and column.had_gaps and "'unknown' for gaps" in notes[0]
    assert np.isnan(read(column, ["UNKNOWN"])[0]) and np.isnan(retrained(column, cells)[1][-1])
    for refused in (lambda: read(column, ["old"]), lambda: learned([*cells, "<5"], type="number")):
        with pytest.raises(InvalidInput, match="is not a number"):
            refused()


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda n: f"{n * 7919:x}-{n * 104_729:08x}", "it is an identifier"),
        (lambda n: f"user{n}@example.com", "it is an identifier"),
        (lambda n: f"{n // 12 + 2}'{n % 12}\"", "are no numbers or dates"),
        (lambda n: f"{2000 + n // 4}-Q{n % 4 + 1}", "are no numbers or dates"),
        (lambda n: f"48.{n:04}, 2.{n:04}", "are no numbers or dates"),
        (lambda n: f"{n + 1}{'kg' if n % 2 else 'lb'}", "nearly every row has another value"),
        (lambda n: f"{n * 10}-{n * 10 + 9}", "are no numbers or dates"),
    ],
)
def test_only_an_identifier_is_called_one(write, reason):
    with pytest.raises(InvalidInput, match=f"Left out 'x': .*{reason}"):
        learned([write(n) for n in range(60)])


def test_the_target_is_read_by_its_spelling_too():
    rows = {"n": [n % 9 for n in range(60)]}
    dataset = load_table(saved(",", **rows, y=[f"{n:.3f}" for n in LITRES]), targets=["y"])
    later = saved(",", n=[1, 2], y=["50.821", "2,5"])
    assert load_labelled(later, dataset.input, dataset.output).y.tolist() == [50.821, 2.5]
    dataset = load_table(saved(",", **rows, y=PERCENTAGES), targets=["y"])
    with pytest.raises(InvalidInput, match="no percent sign"):
        load_labelled(saved(",", n=[1], y=[45]), dataset.input, dataset.output)


def warned(trained, later):
    batch = encode_frame({"x": later}, TableInput((learned(trained)[0],)))
    assert {warning.code for warning in batch.warnings} <= {"out_of_range"}
    return [later[warning.row] for warning in batch.warnings]


def test_only_a_number_far_from_trainings_earns_a_warning():
    assert warned(list(range(18, 91)), [0, 17, 105, 900, -999]) == [900, -999]
    assert warned(list(range(2700, 6300, 50)), [4.2, 2000, 7000, 42_000]) == [4.2, 42_000]
    assert warned([2007, 2008, 2009], [2012, 1999, 9]) == [9]
    assert warned(["2021-03-01", "2021-04-01"], ["2031-01-01"]) == []
    assert learned([18.37, 50, 91.26])[0].range == (18, 92)


@pytest.mark.parametrize("law", ["normal", "lognormal", "exponential", "pareto", "poisson"])
def test_new_rows_like_the_old_are_seldom_out_of_range(law):
    random = np.random.default_rng(0)
    draw = getattr(random, law)
    alarms = sum(len(warned(*np.split(draw(1.0, size=2500) * 1.0, [500]))) for _ in range(10))
    assert alarms <= (20 if law == "pareto" else 2)
