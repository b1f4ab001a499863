"""Which signal was imposed, where the file does not say. It is the one with the simpler shape."""

import numpy as np

from ..data import Experiment, noise_level
from ..data.cycles import Oscillation, fit_oscillation
from ..data.shape import load_variation, variation

_HELD = 0.01  # relative variation of a stress that the instrument holds
_PURE = 0.02  # distortion of a sine that the instrument imposes
_VISIBLE = 0.002  # distortion that rounding to three digits cannot cause
_CLEARLY = 3


def stress_was_imposed(experiment: Experiment) -> bool:
    """Whether the stress is held, or is a pure sine, while the strain is not.

    The experiment is one that was built on the assumption of strain control.
    """
    time, strain, stress = experiment.elapsed, experiment.strain, experiment.stress
    if np.ptp(strain) == 0:
        return False
    if not stress.any():
        return True
    if not stress.min() < 0 < stress.max():
        return _is_creep(experiment)
    if experiment.oscillation and _distortion(time, strain, experiment.oscillation) < _VISIBLE:
        return False
    wave = fit_oscillation(time, stress, experiment.period)
    own = _distortion(time, stress, wave)
    if own > _PURE or wave.period > 1.1 * time[-1]:
        return _is_creep(experiment)
    response = _distortion(time, strain, fit_oscillation(time, strain, wave.period))
    return response > max(_CLEARLY * own, _VISIBLE)


def _is_creep(experiment: Experiment) -> bool:
    """Whether the stress is held clearly better than the strain or its rate."""
    time, strain, loaded = experiment.elapsed, experiment.strain, load_variation(experiment)
    ramp = np.polynomial.Polynomial.fit(time, strain, 1)(time)
    bend = np.std(strain - ramp) / np.ptp(strain)
    return loaded < _HELD and min(bend, variation(strain)) > max(_CLEARLY * loaded, _HELD)


def _distortion(time: np.ndarray, signal: np.ndarray, wave: Oscillation) -> float:
    """All that is neither the fundamental nor noise, relative to the fundamental."""
    fundamental, *harmonics = np.abs(wave.amplitudes) ** 2 / 2
    misfit = max(wave.misfit**2 - (1.5 * noise_level(time, signal)) ** 2, 0)
    drift = (wave.drift * time[-1]) ** 2 / 12
    return float(np.sqrt((sum(harmonics) + misfit + drift) / fundamental))
