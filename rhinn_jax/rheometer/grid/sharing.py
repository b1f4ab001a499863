"""Calls of an assembly's compiled program, shared between threads.

The program has a fixed number of lanes, and costs as much if most are empty. So lanes that several
threads are waiting for go into one call. No lane feels another, so this changes no result.
"""

import threading
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

import jax
import numpy as np

from ...law import Assembly
from .modal import Lanes, march

LANES = {False: 64, True: 12}  # in a call, by whether the modes are coupled
CALLS_AT_ONCE = 2

Marched = tuple[np.ndarray, np.ndarray]  # what `march` returns, with the lane first in both


@dataclass(eq=False)
class _Request:
    program: Hashable
    lanes: Lanes
    result: Future[Marched] = field(default_factory=Future)


_waiting: list[_Request] = []
_running = 0
_change = threading.Condition()


def marched(template: Assembly, lanes: Lanes, coupled: bool) -> Marched:
    """`march`, for any number of lanes."""
    room = LANES[coupled]
    program = template.parts, lanes.switches is None, lanes.start.shape[:-1], coupled
    program += tuple(map(id, template.closures.values()))
    requests = [
        _Request(program, jax.tree.map(lambda x, i=first: x[..., i : i + room], lanes))
        for first in range(0, _count(lanes), room)
    ]
    for request in requests:
        if batch := _turn(request, room):
            _call(template, batch, coupled)
    ends, outputs = zip(*(x.result.result() for x in requests), strict=True)
    return np.concatenate(ends), np.concatenate(outputs)


def _count(lanes: Lanes) -> int:
    return lanes.flow.shape[-1]


def _turn(request: _Request, room: int) -> list[_Request]:
    """Wait to make a call, for this request and all that fit in. Empty if another call took it."""
    global _running
    with _change:
        _waiting.append(request)
        _change.wait_for(lambda: _running < CALLS_AT_ONCE or request not in _waiting)
        if request not in _waiting:
            return []
        batch = []
        for other in dict.fromkeys([request, *_waiting]):
            if other.program == request.program and _count(other.lanes) <= room:
                batch.append(other)
                _waiting.remove(other)
                room -= _count(other.lanes)
        _running += 1
        _change.notify_all()
        return batch


def _call(template: Assembly, batch: list[_Request], coupled: bool) -> None:
    global _running
    edges = np.cumsum([0, *(_count(x.lanes) for x in batch)])
    filled = np.minimum(np.arange(LANES[coupled]), edges[-1] - 1)  # by repeating the last
    try:
        lanes = jax.tree.map(
            lambda *x: np.take(np.concatenate(x, axis=-1), filled, axis=-1),
            *(x.lanes for x in batch),
        )
        ends, outputs = map(np.asarray, march(template, lanes, 1.0, coupled))
        for request, first, last in zip(batch, edges, edges[1:], strict=False):
            request.result.set_result((ends[first:last], outputs.T[first:last]))
    except BaseException as error:  # the other threads must not wait for ever
        for request in batch:
            if not request.result.done():
                request.result.set_exception(error)
        raise
    finally:
        with _change:
            _running -= 1
            _change.notify_all()
