"""Code is loaded from the cache for as long as its sources stand, and no longer."""

import pytest


@pytest.mark.parametrize(
    "edit",
    [
        ("constants", "2", "3"),
        ("constants", "USUAL = 0", "USUAL = 21"),
        ("routines", "value *", "1.5 * value *"),
        ("kernels", "values[0]", "values[0] + 10.5"),
    ],
)
def test_a_change_to_anything_that_a_kernel_uses_compiles_it_again(program, edit):
    script = "print(int(first_scaled(np.array([21]))))"
    assert program.run(script) == ("42", True)
    program.edit(*edit)
    assert program.run(script) == ("63", True)


def test_a_change_leaves_other_kernels_cached(program):
    script = "print(length(np.zeros(5)))"
    assert program.run(script) == ("5", True)
    program.edit("kernels", "values[0]", "values[1]")
    assert program.run(script) == ("5", False)


def test_code_is_not_shared_between_processors(program):
    assert program.run() == ("42", True)
    program.environment["NUMBA_CPU_NAME"] = "generic"
    assert [program.run(), program.run()] == [("42", True), ("42", False)]
