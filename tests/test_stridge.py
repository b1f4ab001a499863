import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.numpy_stridge import stridge as reference
from rhinn_jax import InputError
from rhinn_jax.ado import PUBLISHED, Tuning, stridge

ALL = np.ones(8, bool)


def planted(seed, noise=0.01, likeness=0.0):
    """Unit columns that share `likeness` of a common part, and a target made of three of them."""
    rng = np.random.default_rng(seed)
    columns = (1 - likeness) * rng.normal(size=(400, 8)) + likeness * rng.normal(size=(400, 1))
    columns /= np.linalg.norm(columns, axis=0)
    true = np.zeros(8)
    true[rng.choice(8, 3, replace=False)] = rng.uniform(0.3, 1, 3) * rng.choice([-1, 1], 3)
    target = columns @ true + noise * rng.normal(size=400) / 20
    return columns, target / np.linalg.norm(target), true / np.linalg.norm(target)


@pytest.mark.parametrize("seed", range(8))
def test_planted_terms_are_found_as_by_plain_loops_in_float64(seed):
    columns, target, true = planted(seed, likeness=0.1 * seed)
    found = np.asarray(stridge(columns, target, ALL).coefficients)
    assert_array_equal(found != 0, true != 0)
    assert_allclose(found, reference(columns, target, ALL, Tuning().sparsity, 100), atol=1e-4)


def test_nearly_equal_columns_keep_their_digits_in_float32():
    columns, target, true = planted(0, noise=1e-5, likeness=0.998)
    assert np.linalg.cond(columns) ** 2 > 1e6  # normal equations would keep one digit
    assert_allclose(stridge(columns, target, ALL).path[0], true, atol=2e-3)


def test_no_coefficient_on_the_path_is_far_below_its_threshold():
    columns, target, true = planted(1)
    sizes = np.count_nonzero(stridge(columns, target, ALL).path, axis=1)
    thresholds = np.geomspace(1e-3, 3, 100)
    clear = (np.abs(np.abs(true) - thresholds[:, None]) > 0.1).all(axis=1) & (thresholds > 0.1)
    assert_array_equal(sizes[clear], (np.abs(true) > thresholds[clear, None]).sum(axis=1))


def test_a_useless_pair_is_dropped_though_larger_than_a_useful_term():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(400, 8)) / 20
    columns[:, 3] = columns[:, 2] + 1e-3 * columns[:, 3]
    target = columns[:, 0] + 0.02 * columns[:, 1] + 0.1 * (columns[:, 3] - columns[:, 2])
    found = stridge(columns, target + 1e-3 * rng.normal(size=400) / 20, ALL, sparsity=1.0)
    assert np.flatnonzero(found.coefficients).tolist() == [0, 1]


def test_a_forbidden_column_is_never_used_and_a_repeated_one_does_no_harm():
    columns, target, true = planted(2)
    used, spare = np.flatnonzero(true)[0], np.flatnonzero(true == 0)[0]
    columns[:, spare] = columns[:, used]
    found = stridge(columns, target, np.arange(8) != used)
    assert not np.asarray(found.path)[:, used].any()
    assert found.coefficients[spare] == pytest.approx(true[used], abs=0.01)
    both = np.asarray(stridge(columns, target, ALL).coefficients)
    assert np.linalg.norm(columns @ both - target) < 0.03


def test_vmap_gives_each_problem_its_own_answer_and_nan_to_one_with_nan():
    columns, targets, true = map(np.array, zip(*map(planted, range(3)), strict=True))
    columns[1, 7, 2], true[1] = np.nan, np.nan
    assert_allclose(jax.vmap(stridge)(columns, targets).coefficients, true, atol=0.01)


def test_a_nan_is_named_unless_its_column_is_forbidden():
    columns, target, true = planted(2)
    spare = np.flatnonzero(true == 0)[0]
    columns[7, spare] = np.nan
    with pytest.raises(InputError, match=rf"columns \[{spare}\] hold NaN"):
        stridge(columns, target)
    assert_allclose(stridge(columns, target, np.arange(8) != spare).coefficients, true, atol=0.01)


@pytest.mark.slow
def test_many_rows_show_a_term_that_is_small_beside_the_noise():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(40_000, 8)) / 200
    noise = 1e-3  # which is also each coefficient's standard error
    target = columns[:, 0] + 20 * noise * columns[:, 1] + noise * rng.normal(size=40_000)
    assert np.flatnonzero(stridge(columns, target).coefficients).tolist() == [0, 1]


@pytest.mark.slow
def test_the_sources_search_for_a_threshold_finds_planted_terms():
    columns, target, true = planted(3)
    found = stridge(columns, target, departures=PUBLISHED, penalty=1e-4)
    assert_allclose(found.coefficients, true, atol=0.01)
    assert_array_equal(found.coefficients != 0, true != 0)
