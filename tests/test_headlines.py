from benchmarks import headlines


def test_the_manuals_headlines_are_those_of_the_stored_results():
    for page, expected in headlines.pages().items():
        assert "x |" in expected
        assert page.read_text() == expected, "run `python -m benchmarks headlines`"
