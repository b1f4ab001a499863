"""Exported source, run without the package, against the law's equations written out by hand."""

import ctypes
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rhinn_jax import Law, to_c, to_python

# The states are named after a C keyword and a Python module, which the source must survive.
LAW = Law(
    {
        "rate": 400.0,
        "accel*exp(-double)/exp(1)": 2.0,
        "stress_rate*abs(rate)**n": -0.5,
        "sign(stress)*max(abs(stress) - 1.5, 0)": -3.0,
    },
    {"n": 0.47},
    {
        "double": {"terms": {"stress_rate*tanh(strain)": 0.1, "min(numpy, 1/2)": -1.0}},
        "numpy": {"initial": 1.0, "terms": {"1": 2.0}},
    },
)
POINTS = np.random.default_rng(0).normal(0, 2, (6, 20))


def expected(stress, first, second, strain, rate, accel):
    yielding = np.sign(stress) * np.maximum(abs(stress) - 1.5, 0)
    explicit = 400 * rate + 2 * accel * np.exp(-first - 1) - 3 * yielding
    stress_rate = explicit / (1 + 0.5 * abs(rate) ** 0.47)
    coupled = 0.1 * stress_rate * np.tanh(strain) - np.minimum(second, 0.5)
    return np.array([stress_rate, coupled, 2 + 0 * stress])


@pytest.mark.parametrize("library", ["numpy", "jax"])
def test_python_source_computes_the_law(x64, tmp_path, library):
    source = to_python(LAW, library)
    assert "rhinn" not in source
    (tmp_path / "law.py").write_text(source)
    derivative = runpy.run_path(str(tmp_path / "law.py"))["derivative"]
    assert_allclose(derivative(POINTS[:3], *POINTS[3:]), expected(*POINTS), rtol=1e-12)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_c_source_compiles_without_warnings_and_computes_the_law(tmp_path):
    (tmp_path / "law.c").write_text(to_c(LAW))
    flags = "-std=c99 -Wall -Wextra -pedantic -Werror -shared -fPIC law.c -o law.so -lm"
    subprocess.run(["cc", *flags.split()], cwd=tmp_path, check=True)
    derivative = ctypes.CDLL(str(tmp_path / "law.so")).derivative
    for point in POINTS.T:
        variables, rates = (ctypes.c_double * 3)(*point[:3]), (ctypes.c_double * 3)()
        derivative(variables, *map(ctypes.c_double, point[3:]), rates)
        assert_allclose(list(rates), expected(*point), rtol=1e-12)
