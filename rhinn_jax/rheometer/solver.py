"""A diffrax solver and step size controller for the small, often stiff systems that laws are.

diffrax's own implicit solvers run a Newton iteration in every stage. A Rosenbrock method needs one
Jacobian a step and no iteration, so it traces, compiles and runs several times faster.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Scalar

Vector = Float[Array, " variable"]
Field = Callable[[Scalar, Vector, Any], Vector]


def _strictly_lower(*rows: list[float]) -> np.ndarray:
    return np.array([row + [0.0] * (len(rows) + 1 - len(row)) for row in ([], *rows)])


_GAMMA = 0.21193756319429014
# fmt: off
_LAST = [-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946]
_A = _strictly_lower(
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    _LAST,
    [*_LAST, 1.0],
    [*_LAST, 1.0, 1.0],
)
_C = _strictly_lower(
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627],
)
# fmt: on
_GAMMAS = np.linalg.inv(np.eye(len(_C)) / _GAMMA - _C)
_NODES, _DRIFTS = (_A @ _GAMMAS).sum(axis=1).round(13), _GAMMAS.sum(axis=1).round(13)


class Rodas5P(diffrax.AbstractAdaptiveSolver):
    """Steinebach's L-stable Rosenbrock method of order 5, for a state that is one vector.

    Its interpolation is linear, so integrate to each time of interest.
    """

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    def order(self, terms: Any) -> int:
        return 5

    def init(self, terms: Any, t0: Any, t1: Any, y0: Vector, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Vector, args: Any) -> Vector:
        return terms.vf(t0, y0, args)

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: Vector,
        args: Any,
        solver_state: None,
        made_jump: Any,
    ) -> tuple[Vector, Vector, dict[str, Any], None, diffrax.RESULTS]:
        y1, error, *_ = _step(terms.vf, t0, t1, y0, args)
        return y1, error, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful


def _step(
    field: Field, t0: Scalar, t1: Scalar, y0: Vector, args: Any
) -> tuple[Vector, Vector, Float[Array, "stage variable"], Float[Array, "variable variable"]]:
    """The new state, its error, the stages, and the inverse of the matrix that each solves."""
    step = t1 - t0
    slopes = jax.jacfwd(lambda x: field(x[0], x[1:], args))(jnp.append(t0, y0))
    drift, jacobian = slopes[:, 0], slopes[:, 1:]
    inverse = invert(jnp.eye(y0.size, dtype=y0.dtype) / _GAMMA - step * jacobian)

    # The stages are a queue of vectors, newest first. Under vmap that runs faster than
    # filling a matrix, and much faster than unrolling the loop.
    def stage(queue: tuple[Vector, ...], row: Any) -> tuple[Any, None]:
        a, c, node, drift_weight = row
        slope = field(t0 + node * step, y0 + _combine(a, queue), args)
        load = step * (slope + step * drift_weight * drift) + _combine(c, queue)
        return (times(inverse, load), *queue[:-1]), None

    rows = tuple(x.astype(y0.dtype) for x in (_by_age(_A), _by_age(_C), _NODES, _DRIFTS))
    (error, *earlier), _ = jax.lax.scan(stage, (jnp.zeros_like(y0),) * len(_A), rows)
    y1 = y0 + (_combine(rows[0][-1], earlier) + error)
    return y1, error, jnp.stack([error, *earlier][::-1]), inverse


def step_to_first_order(field: Field, t0: Scalar, t1: Scalar, y0: Vector, args: Any) -> Vector:
    """A function with the first derivatives of a step in `y0` and `args`, and a cheap reverse pass.

    The stages k solve, with f at each stage's own point and J and ∂f/∂t at the first,

        k/γ − C k − h J k − h (f + h d ∂f/∂t) = 0

    Once they are known, all of those points are differentiated in one batch.
    """
    still, step = jax.lax.stop_gradient((y0, args)), t1 - t0
    *_, stages, inverse = _step(field, t0, t1, *still)
    a, c, nodes, drifts = (x.astype(y0.dtype) for x in (_A, _C, _NODES, _DRIFTS))
    clock, offsets = t0 + nodes * step, _matrix_product(a, stages)
    first = jax.jacfwd(lambda x: field(x[0], x[1:], args))(jnp.append(t0, y0))
    values = jax.vmap(field, (0, 0, None))(clock, y0 + offsets, args)
    gaps = step * (values + _matrix_product(jnp.column_stack([step * drifts, stages]), first.T))

    slopes = jax.vmap(jax.jacfwd(field, 1), (0, 0, None))(clock, still[0] + offsets, still[1])
    slopes = step * jax.vmap(_matrix_product, (None, 0))(inverse, slopes)
    earlier = a[:, None, :, None] * slopes[:, :, None] + c[:, None, :, None] * inverse[:, None]
    changes = solve_triangular(
        -earlier.reshape(gaps.size, -1),
        _matrix_product(gaps, inverse.T).ravel(),
        lower=True,
        unit_diagonal=True,
    )
    return y0 + times(changes.reshape(gaps.shape).T, jnp.asarray(np.r_[a[-1, :-1], 1], a.dtype))


def _matrix_product(left: Any, right: Array) -> Array:
    return jnp.sum(left[:, :, None] * right, axis=1)


def _by_age(weights: np.ndarray) -> np.ndarray:
    """Each stage's weights on the stages before it, the newest first."""
    return np.array([np.roll(row[::-1], i)[:-1] for i, row in enumerate(weights)])


def _combine(weights: Any, vectors: Sequence[Vector]) -> Any:
    return sum(weight * vector for weight, vector in zip(weights, vectors, strict=False))


def invert(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The inverse. Most laws have one variable, and a division is far cheaper than LAPACK."""
    return 1 / matrix if matrix.size == 1 else jnp.linalg.inv(matrix)


def times(matrix: Float[Array, "m n"], vector: Float[Array, " n"]) -> Float[Array, " m"]:
    """`matrix @ vector` at full precision, which an accelerator's matrix product lacks."""
    return jnp.sum(matrix * vector, axis=-1)


_SAFETY, _LEAST_GROWTH, _MOST_GROWTH = 0.8, 0.1, 5.0
_ROUGHEST = 0.01  # the most error that a step may have, as a share of the change that it makes


class PeakController(diffrax.AbstractStepSizeController):
    """Step size control over unit time with no absolute tolerance, so that units do not matter.

    A step is kept if each variable's error is within `tolerance` of the largest value that it has
    had, or amounts to a shift in time of `tolerance`. The second lets a variable leave zero. The
    controller's state is those largest values, which start at `peak`.

    `sizes(peak, args)` may raise them for variables whose errors others spill into.
    `overlooked(t0, t1, args)` may veto a step, by exceeding 1, for what the solver cannot see.
    """

    tolerance: Scalar
    peak: Vector
    sizes: Callable[[Vector, Any], Vector] = eqx.field(static=True)
    overlooked: Callable[..., Scalar] | None = eqx.field(static=True, default=None)

    def wrap(self, direction: Any) -> "PeakController":
        return self

    def init(
        self, terms: Any, t0: Any, t1: Any, y0: Vector, dt0: Any, args: Any, func: Callable, *_: Any
    ) -> tuple[Scalar, Vector]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return t0 + dt0, jax.lax.stop_gradient(jnp.maximum(self.peak, jnp.abs(y0)))

    def adapt_step_size(
        self,
        t0: Any,
        t1: Any,
        y0: Vector,
        y1_candidate: Vector,
        args: Any,
        y_error: Any,
        error_order: Any,
        controller_state: Vector,
    ) -> tuple[Array, Array, Array, bool, Vector, diffrax.RESULTS]:
        y0, y1, y_error = jax.lax.stop_gradient((y0, y1_candidate, y_error))
        step, precision = t1 - t0, jnp.finfo(y0.dtype)
        peak = jnp.maximum(controller_state, jnp.abs(y1))
        size = self.sizes(peak, args)
        span = jnp.maximum(step, (controller_state > 0) * self.tolerance / _ROUGHEST)
        allowed = self.tolerance * jnp.maximum(size, jnp.abs(y1 - y0) / span) + precision.tiny
        excess = jnp.max(jnp.where(jnp.isfinite(y1), jnp.abs(y_error) / allowed, jnp.inf))
        if self.overlooked:
            excess = jnp.maximum(excess, self.overlooked(*jax.lax.stop_gradient((t0, t1, args))))
        keep = excess <= 1
        growth = _SAFETY * jnp.where(jnp.isnan(excess), jnp.inf, excess) ** (-1 / error_order)
        step = step * jnp.clip(growth, _LEAST_GROWTH, _MOST_GROWTH)
        start = jnp.where(keep, t1, t0)
        stalled = ~keep & (step < precision.eps * (start + precision.eps))
        result = diffrax.RESULTS.where(
            stalled, diffrax.RESULTS.dt_min_reached, diffrax.RESULTS.successful
        )
        return keep, start, start + step, False, jnp.where(keep, peak, controller_state), result
