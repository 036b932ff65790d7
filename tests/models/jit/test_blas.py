SCRIPT = """
import sys, numba
length(np.zeros(5))
print("scipy.linalg" in sys.modules)
print(numba.njit(lambda a: np.dot(a, a) + np.convolve(a, a)[1])(np.array([1.0, 2.0])))
"""


def test_a_cached_kernel_loads_without_blas_and_the_users_code_still_finds_it(program):
    assert program.run("length(np.zeros(5))").compiled
    assert program.run(SCRIPT).printed.split() == ["False", "9.0"]
