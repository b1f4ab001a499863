"""The grid integrator against the adaptive one, against finite differences, and against theory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rhinn_jax import assemblies, families, protocols, solve, state_families
from rhinn_jax.law.assembly import PARTS, Assembly, parameter_names
from rhinn_jax.rheometer import Grid
from rhinn_jax.rheometer.grid import solver_for
from rhinn_jax.rheometer.protocol import hold, steady_flow
from rhinn_jax.rheometer.response import Sample

pytestmark = pytest.mark.usefixtures("x64")

TYPICAL = {
    "modulus": 400.0,
    "equilibrium_modulus": 90.0,
    "hardening_modulus": 150.0,
    "relaxation_time": 0.7,
    "thinning_time": 0.4,
    "recovery_time": 3.0,
    "viscosity": 60.0,
    "solvent_viscosity": 15.0,
    "yield_stress": 100.0,
    "thinning_stress": 120.0,
    "consistency": 70.0,
    "yield_strain": 0.3,
    "breakdown_strain": 8.0,
    "hardening_strain": 0.2,
    "n": 0.5,
    "share": 0.7,
    "mobility": 0.3,
    "extensibility": 0.2,
    "extension_limit": 20.0,
    "rouse_time": 0.1,
    "constraint_release": 0.5,
    "arms": 3.0,
    "time_ratio": 2.0,
    "thinning_factor": 0.8,
    "thinning_index": 0.6,
    "elastic_limit": 0.2,
    "yield_index": 1.6,
    "structure_viscosity": 50.0,
    "healing_time": 0.5,
    "healing_index": 0.5,
    "slowing": 2.0,
    "broken_yield_strain": 0.5,
}
QUICK = (families.JEFFREYS,)


def typical(family):
    """Numbered parameters differ by a factor of 3. An assembly has two modes, and every option."""
    if isinstance(family, assemblies.NamedAssembly):
        names = parameter_names(PARTS[x] for x in (*family.parts, *family.optional))
        spectrum = {"modulus": np.array([1.0, 0.3]), "relaxation_time": np.array([0.2, 2.0])}
        return family(**{x: TYPICAL[x] * spectrum.get(x, 1) for x in names if x in TYPICAL})
    parts = [name.rpartition("_") for name in family.parameters]
    return family(
        *(
            TYPICAL[a] * 3 ** (int(b) - 1) if b.isdigit() else TYPICAL[a + _ + b]
            for a, _, b in parts
        )
    )


def every_start(control, level):
    """`level` is a rate or a stress that the material can bear."""
    strained = control == "strain"
    # No sample of an oscillation lies where the flow turns, and a yield stress jumps.
    held = (protocols.cessation if strained else protocols.recovery)(level, 2.0, 2.0, points=40)
    less = replace(held, stages=(hold(0.6 * level, np.linspace(0.02, 2, 40), control),))
    tests = {
        "rest": held,
        "rest, oscillating": protocols.oscillation(
            level, 1.5, control=control, cycles=2, points=42
        ),
        "cycle": protocols.oscillation(level, 1.5, control=control, points=82),
        "steady": replace(less, history=(steady_flow(level, control),)),
        "continued": replace(less, history=held.stages),
        "flow": replace(less, before=Sample(0.0, 0.1, 0.2, 40.0), loaded=True),
    }
    step = protocols.step_strain(0.5, 0.01, 3.0, points=40)
    return tests | {"step": step} if strained else tests


@pytest.mark.parametrize("control", ["strain", "stress"])
@pytest.mark.parametrize(
    "family",
    [
        pytest.param(
            x,
            id=x.name + " assembly" * (x in assemblies.NAMED),
            marks=[] if x in QUICK else [pytest.mark.slow],
        )
        for x in (*families.ONE_EQUATION, *state_families.WITH_STATES, *assemblies.NAMED)
    ],
)
def test_the_integrators_agree_from_every_start(family, control):
    law, observed = typical(family), "stress" if control == "strain" else "strain"
    borne = solve(law, [protocols.startup(1.0, 1.0)], integrator="grid")[0].stress[-1]
    tests = every_start(control, 1.0 if control == "strain" else 0.8 * borne)
    if control == "strain" and family in (families.HOOKEAN, families.KELVIN_VOIGT, families.ZENER):
        unsettled = [tests.pop("steady")]  # a solid has no steady flow
        assert not any(solve(law, unsettled, integrator=x)[0].ok for x in ("adaptive", "grid"))
    adaptive, grid = (solve(law, [*tests.values()], integrator=x) for x in ("adaptive", "grid"))
    gaps = {}
    for start, *pair in zip(tests, adaptive, grid, strict=True):
        exact, found = (getattr(x, observed) for x in pair)
        gaps[start] = np.abs(found - exact).max() / max(np.abs(exact).max(), 1e-3)
    assert {start: gap for start, gap in gaps.items() if not gap < 1e-3} == {}


@pytest.mark.parametrize("control", ["strain", "stress"])
def test_the_grids_jacobian_matches_finite_differences(control):
    law = typical(state_families.THIXOTROPIC_MAXWELL if control == "strain" else families.KDR)
    tests = every_start(control, 1.0 if control == "strain" else 130.0)
    solver, theta = solver_for(law, Grid.of([*tests.values()], law)), law.numbers()
    column = 0 if control == "strain" else -2

    def converged(theta, guess=None, directions=None):
        for _ in range(3):  # each further call is a further Newton step
            nudged = law.with_numbers(*np.split(theta, [len(law.terms)]))
            guess = (solution := solver.solve(nudged, directions, guess)).trajectory
        assert solution.converged.all()
        return solution

    at = converged(theta, directions=np.diag(theta))
    for index, nudge in enumerate(1e-5 * np.diag(theta)):
        up, down = (converged(theta + x, at.trajectory).trajectory for x in (nudge, -nudge))
        size = np.abs(at.trajectory[..., column]).max(axis=1, keepdims=True) + 1e-3
        difference = (up - down)[..., column] / 2e-5
        assert_allclose(at.sensitivity[..., column, index] / size, difference / size, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("control", ["strain", "stress"])
def test_an_assemblys_jacobian_matches_finite_differences(control):
    law = typical(assemblies.STRUCTURE_KINETICS if control == "strain" else assemblies.GIESEKUS)
    tests = every_start(control, 1.0 if control == "strain" else 170.0)
    solver, numbers = solver_for(law, Grid.of([*tests.values()], law)), law.numbers()
    directions = np.einsum("pm,pd->pmd", numbers, np.eye(len(numbers)))
    column = 0 if control == "strain" else -2

    def converged(numbers, guess=None):
        nudged = law.with_parameters(dict(zip(sorted(law.parameters), numbers, strict=True)))
        for _ in range(3):
            guess = (solution := solver.solve(nudged, directions, guess)).guess()
        assert solution.converged.all()
        return solution

    at = converged(numbers)
    size = np.abs(at.trajectory[..., column]).max(axis=1, keepdims=True) + 1e-3
    for index, nudge in enumerate(1e-4 * np.moveaxis(directions, -1, 0)):
        up, down = (converged(numbers + x, at.guess()).trajectory for x in (nudge, -nudge))
        difference = (up - down)[..., column] / 2e-4
        assert_allclose(at.sensitivity[..., column, index] / size, difference / size, atol=1e-3)


@pytest.mark.parametrize("relaxation_time", [300.0, 1e4])
def test_a_very_slow_mode_has_maxwells_normal_stress_in_a_large_cycle(relaxation_time):
    law = assemblies.MAXWELL(modulus=1.0, relaxation_time=relaxation_time)
    cycle = protocols.oscillation(10.0, 1.0, points=64)
    (found,) = solve(law, Grid.of([cycle], law, resolution=0.5))
    assert_allclose(found.n1, found.strain**2 + 10.0**2 / 2, rtol=0.02)  # as λω grows without bound


@pytest.mark.parametrize("rate", [30.0, 300.0])
def test_a_coarse_grid_stays_within_a_limit_of_extension(rate):
    limited = {"modulus": 1.0, "relaxation_time": 35.0, "extension_limit": 33.0}
    law, test = Assembly(["finite extension"], limited), protocols.startup(rate, 100 / rate)
    (found,) = solve(law, Grid.of([test], law, rough=True))
    assert found.n1[-1] == pytest.approx(33.0, rel=0.02)


def test_laws_that_share_calls_get_exactly_what_they_get_alone():
    laws = [assemblies.MAXWELL(modulus=[9.0, 2.0], relaxation_time=[x, 3.0]) for x in range(1, 13)]
    grid = Grid.of([protocols.startup(2.0, 5.0, points=20)], laws[0])

    def stress(law):
        return solver_for(law, grid).run(law)[0].stress

    with ThreadPoolExecutor(len(laws)) as pool:
        together = list(pool.map(stress, laws))
    np.testing.assert_array_equal(together, [stress(law) for law in laws])
    assert_allclose(together[4][-1], -90 * np.expm1(-1) - 12 * np.expm1(-5 / 3), rtol=1e-3)


@pytest.mark.parametrize("control", ["strain", "stress"])
def test_the_grid_converges_at_third_order(control):
    law, omega = families.MAXWELL(400.0, 0.7), 1.5
    modulus = 400 * 0.7j * omega / (1 + 0.7j * omega)
    test, errors = protocols.oscillation(1.0, omega, control=control), []
    for resolution in (1, 2, 4):
        grid = Grid.of([test], law, resolution=resolution)
        nodes = solver_for(law, grid).solve(law).trajectory
        found = nodes[..., 0 if control == "strain" else -2].ravel()[grid.placements[0].nodes]
        wave = np.exp(1j * omega * grid.placements[0].time)
        exact = (wave * (modulus if control == "strain" else 1 / modulus)).imag
        errors.append(np.abs(found - exact).max())
    assert (np.log2(np.divide(errors[:-1], errors[1:])) > 2.7).all()
