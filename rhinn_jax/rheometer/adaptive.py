"""The adaptive integrator: protocols run stage by stage, each stage by one compiled program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree, Scalar

from ..data import History, padded_size
from ..data.arrays import namespace
from ..law import AnyLaw, Assembly
from ..law.assembly import FLOWS
from .assembly_systems import hidden_at
from .control import Kinds, integrates_steps, on_system, systems_for
from .failure import undefined_where
from .integration import Leg, Progress, advance, imposed, sample_at, typical_response
from .protocol import STEADY_TIMES, Function, Protocol, Stage, has_settled
from .response import Response, Sample, Status
from .steady import steady_start
from .systems import System

_LEAST_SIZE = 1024  # of a measured stage: padding costs milliseconds, and a new shape seconds
_FAINT = 1e-2  # of the typical response to a function: the least to which errors are related

Recorded = tuple[Sample, Array, Array | None]  # at each sample: the signals, the states and N1


class _State(NamedTuple):
    """The sample between two stages or, after a failure, at the last point that was reached."""

    sample: Sample
    hidden: Any
    origin: Any  # the strain that the law sees, less the one in `sample`
    flow: Any  # one of `FLOWS`
    peak: tuple[Sample, Any]  # the largest sizes so far, of the signals and the hidden states
    status: Any


def solve_adaptively(law: AnyLaw, protocols: Sequence[Protocol], tolerance: Any) -> list[Response]:
    """A response for each protocol."""
    law, tolerance = _floats((law, tolerance))
    if not (isinstance(law, Assembly) and law.modes > 1):
        return _solve(law, protocols, tolerance)
    apart = [x for x in protocols if _leaves_modes_apart(x)]
    together = [x for x in protocols if not _leaves_modes_apart(x)]
    responses = _mode_by_mode(law, apart, tolerance) + _solve(law, together, tolerance)
    found = dict(zip(map(id, apart + together), responses, strict=True))
    return [found[id(x)] for x in protocols]


def _leaves_modes_apart(protocol: Protocol) -> bool:
    """Whether no mode feels another, so that each can be integrated by itself."""
    stages = (*protocol.history, *protocol.stages)
    return not protocol.loaded and all(stage.control == "strain" for stage in stages)


def _mode_by_mode(law: Assembly, protocols: Sequence[Protocol], tolerance: Any) -> list[Response]:
    def solve(mode: Any) -> list[Response]:
        return _solve(law.mode(mode), protocols, tolerance)

    def whole(modes: Response) -> Response:
        xp = namespace(modes)
        worst = jax.tree.map(lambda x: x[xp.argmax(modes.status)], modes)
        means = jax.tree.map(lambda x: x.mean(axis=0), (modes.stress, modes.n1, modes.end.stress))
        return replace(worst, stress=means[0], n1=means[1], end=worst.end._replace(stress=means[2]))

    if namespace(law, protocols, tolerance, jnp.zeros(())) is np:  # one program serves every mode
        batch = jax.tree.map(lambda *x: np.stack(x), *map(solve, range(law.modes)))
    else:
        law = jax.tree.map(jnp.asarray, law)
        batch = jax.vmap(solve)(jnp.arange(law.modes))
    return list(map(whole, batch))


def _solve(law: AnyLaw, protocols: Sequence[Protocol], tolerance: Any) -> list[Response]:
    """A history that several protocols share is integrated once."""
    stages = {id(stage): stage for x in protocols for stage in (*x.history, *x.stages)}.values()
    measured = [stage for stage in stages if isinstance(stage.signal, History)]
    sizes = [_LEAST_SIZE, *(max(x.time.size, len(x.signal.starts)) for x in measured)]
    reached: dict[int, _State] = {}

    def run(stage: Stage, state: _State, steps: bool) -> tuple[_State, Recorded]:
        count, signal = stage.time.size, stage.signal
        size = max(x.time.size for x in stages if type(x.signal) is type(signal))
        if isinstance(signal, History):
            signal = signal.padded(size := padded_size(max(sizes)))
        xp = namespace(stage)
        stops = xp.concatenate([stage.time, xp.full(size + 1 - count, stage.duration)])
        steps = steps and integrates_steps(law, stage)
        inputs = _floats((signal, stage.inertia, stops, state))
        result = _stage(law, *inputs, tolerance, systems_for(law, stage), steps)
        state, samples = _on_host(result)
        samples = jax.tree.map(lambda x: x[:count], samples)
        reached[id(stage)] = state = _settled(stage, state, samples[0]) if stage.settles else state
        return state, samples

    def respond(protocol: Protocol) -> Response:
        known = [i for i, stage in enumerate(protocol.history, 1) if id(stage) in reached]
        state = reached[id(protocol.history[known[-1] - 1])] if known else _first(law, protocol)
        for stage in protocol.history[known[-1] if known else 0 :]:
            state, _ = run(stage, state, True)
        shown = protocol.origin
        if protocol.period is not None:
            (stage,) = protocol.stages
            signal, kinds = stage.signal, systems_for(law, stage)
            signal = signal.padded(_LEAST_SIZE) if isinstance(signal, History) else signal
            inputs = _floats((signal, stage.inertia, protocol.period, state))
            state = _on_host(_cycle(law, *inputs, tolerance, kinds, protocol.mirrored))
            shown = shown + state.sample.strain
        state = state._replace(
            sample=state.sample._replace(time=protocol.clock, strain=shown),
            origin=state.origin + (state.sample.strain - shown),
        )
        parts = []
        for stage in protocol.stages:
            state, samples = run(stage, state, protocol.period is None)
            parts.append(samples)
        samples, shown, n1 = jax.tree.map(lambda *x: namespace(x).concatenate(x), *parts)
        states = dict(zip(law.states, shown.T, strict=True))
        return Response(
            **samples._asdict(), states=states, status=state.status, end=state.sample, n1=n1
        )

    return list(map(respond, protocols))


def _floats(tree: PyTree) -> PyTree:
    """Every number but a status as a float of the caller's precision, which compiles once."""
    kind = jnp.result_type(float)

    def converted(x: Any) -> Any:
        return namespace(x).asarray(x, kind)

    def is_state(x: Any) -> bool:
        return isinstance(x, _State)

    def part(x: Any) -> Any:
        if is_state(x):
            return jax.tree.map(converted, x._replace(status=None))._replace(status=x.status)
        return converted(x)

    return jax.tree.map(part, tree, is_leaf=is_state)


def _on_host(tree: PyTree) -> PyTree:
    """Concrete arrays as NumPy's, whose slices and sums compile nothing."""
    return jax.tree.map(lambda x: namespace(x).asarray(x), tree)


def _first(law: AnyLaw, protocol: Protocol) -> _State:
    hidden = hidden_at(law, protocol.before) if isinstance(law, Assembly) else law.initial
    peak, flow = (Sample(*np.zeros(4)), np.zeros(hidden.shape)), np.array(FLOWS[protocol.flow])
    return _State(protocol.before, hidden, np.zeros(()), flow, peak, np.zeros((), np.int32))


def _settled(stage: Stage, state: _State, samples: Sample) -> _State:
    """The state after a steady flow, whose strain is no measure for what follows."""
    xp, (signals, hidden) = namespace(state, samples), state.peak
    unsettled = (state.status == Status.OK.value) & ~has_settled(stage, samples)
    return state._replace(
        peak=(signals._replace(strain=signals.strain / STEADY_TIMES), hidden),
        status=xp.where(unsettled, Status.UNSETTLED.value, state.status).astype(np.int32),
    )


def _progress(system: System, state: _State) -> Progress:
    progress = Progress.at(system.unknowns(state.sample, state.hidden))
    return progress._replace(peak=system.unknowns(*state.peak), status=state.status)


def _after(system: System, state: _State, progress: Progress, sample: Sample) -> _State:
    signals = state.peak[0]._replace(**dict(zip(system.responses, progress.peak, strict=False)))
    peak = signals, system.hidden(progress.peak)
    hidden = system.hidden(progress.unknowns)
    return state._replace(sample=sample, hidden=hidden, peak=peak, status=progress.status)


def _instant(signal: PyTree, time: Scalar | float, shift: Scalar | float = 0.0) -> Leg:
    return Leg(signal, jnp.asarray(time, float), jnp.zeros(()), jnp.zeros(()), shift)


@partial(jax.jit, static_argnums=(6, 7))
def _cycle(
    law: AnyLaw,
    signal: PyTree,
    inertia: Scalar | None,
    period: Scalar,
    rest: _State,
    tolerance: Scalar,
    kinds: Kinds,
    mirrored: bool,
) -> _State:
    """The state from which the signal repeats its cycle."""

    def shoot(system: System) -> _State:
        guess = system.unknowns(rest.sample, rest.hidden)
        if not guess.size:
            return rest._replace(sample=sample_at(system, _instant(signal, 0.0), 0.0, guess))
        start, end = steady_start(system, signal, period, mirrored, guess, tolerance)
        first = sample_at(system, _instant(signal, 0.0), 0.0, start.unknowns)
        found = start.status == Status.OK.value
        return _after(system, rest, start, jax.tree.map(partial(jnp.where, found), first, end))

    return on_system(kinds, law, rest.origin, rest.flow, inertia, shoot)


@partial(jax.jit, static_argnums=(6, 7))
def _stage(
    law: AnyLaw,
    signal: PyTree,
    inertia: Scalar | None,
    stops: Array,
    state: _State,
    tolerance: Scalar,
    kinds: Kinds,
    steps: bool,
) -> tuple[_State, Recorded]:
    """The state after the last stop, and what is recorded at each."""

    def integrate(system: System) -> tuple[_State, Recorded, Array]:
        first = imposed(system, _instant(signal, 0.0), 0.0)
        shift = state.sample.strain - first.value if system.stepped else 0.0
        step = (
            first.slope - state.sample.rate if system.stepped else first.value - state.sample.stress
        )
        legs, progress, size = _legs(stops, step if steps else None), _progress(system, state), 0.0
        if isinstance(signal, Function) and progress.unknowns.size:
            size = jax.lax.stop_gradient(jnp.abs(signal(stops[-1] * np.linspace(0, 1, 257))).max())
            typical = typical_response(
                *jax.lax.stop_gradient((system, progress.unknowns, size, stops[-1]))
            )
            progress = progress._replace(peak=jnp.maximum(progress.peak, _FAINT * typical))

        def run(progress: Progress, row: tuple[Scalar, ...]) -> tuple[Progress, Progress]:
            leg = Leg(signal, *row)._replace(shift=shift, size=size)
            progress = advance(system, leg, progress, tolerance)
            return progress, progress

        def sample(time: Scalar, unknowns: Array) -> Sample:
            return sample_at(system, _instant(signal, time, shift), 0.0, unknowns)

        after, path = jax.lax.scan(run, progress, legs)
        reached = path.status == Status.OK.value
        samples = jax.vmap(sample)(stops, path.unknowns[1:])
        last = (column[jnp.minimum(reached.sum(), reached.size - 1)] for column in legs)
        end = sample_at(
            system, Leg(signal, *last)._replace(shift=shift), after.fraction, after.unknowns
        )
        end = end._replace(time=state.sample.time + end.time)
        end = jax.tree.map(partial(jnp.where, state.status == Status.OK.value), end, state.sample)
        shown = jax.vmap(system.shown)(path.unknowns[1:], samples)
        return _after(system, state, after, end), (samples, *shown), ~reached[1:]

    after, (samples, states, n1), failed = on_system(
        kinds, law, state.origin, state.flow, inertia, integrate
    )
    unknown = partial(undefined_where, inputs=(law, signal, stops))
    lost = {name: unknown(failed, getattr(samples, name)) for name in kinds[0].outputs}
    samples = samples._replace(time=state.sample.time + stops, **lost)
    n1 = None if n1 is None else unknown(failed, n1)
    return after, (samples, unknown(failed[:, None], states), n1)


def _legs(stops: Array, step: Scalar | None) -> tuple[Array, Array, Array]:
    """The start, duration and step of each leg: a step onto the signal, then up to each stop."""
    edges = jnp.append(0.0, stops)
    # One rounding error of the sampling interval: a step's limit is reached to working precision.
    gaps = jax.lax.stop_gradient(jnp.diff(edges))
    instant = jnp.finfo(stops.dtype).eps * jnp.min(gaps, where=gaps > 0, initial=gaps.max())
    return (
        jnp.append(0.0, edges[:-1]),
        jnp.append(0.0 if step is None else instant, jnp.diff(edges)),
        jnp.append(0.0 if step is None else step, jnp.zeros_like(stops)),
    )
