"""`rhinn simulate`: a standard test on a law."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from .models import Model, ModelName, Temperature, WithBand, open_model
from .running import say
from .tables import Figure, band_columns, extremes, heading, require_figure_format, tidy_columns

if TYPE_CHECKING:
    from ..readers.tidy import Columns
    from ..rheometer import Harmonics

MAX_TESTS, MAX_SAMPLES = 10_000, 5_000_000
_MOST_LINES = 60  # printed; the table has them all
_RANGE_COUNT = 25
_SAMPLING = {"points": 256}
_CYCLE = {"amplitude": "1", "omega": "1", "control": "strain", **_SAMPLING}
# The options of each protocol, with their defaults. `...` must be given.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "oscillation": _CYCLE | {"cycles": None},
    "amplitude-sweep": _CYCLE | {"amplitude": "0.001:10"},
    "frequency-sweep": _CYCLE | {"amplitude": "0.01", "omega": "0.01:100"},
    "flow-curve": {"rate": "0.001:100", "flow": "shear"},
    "start-up": {"rate": "1", "duration": "10", "flow": "shear", **_SAMPLING},
    "step-strain": {"strain": "0.1", "rise_time": "0.1", "hold": "10", **_SAMPLING},
    "reversal": {"rate": "1", "duration": "10", **_SAMPLING},
    "cessation": {"rate": "1", "duration": "10", "hold": "10", **_SAMPLING},
    "creep": {"stress": ..., "duration": "100", "initial_rate": None, **_SAMPLING},
    "recovery": {"stress": ..., "duration": "100", "hold": "100", **_SAMPLING},
}
_Flow = Literal["shear", "uniaxial", "planar"]
_WORDS = ("control", "flow")
_SIGNED = ("rate", "strain", "stress", "initial_rate")


def _values(text: str) -> Any:
    return typer.Option(metavar="VALUES", help=text, rich_help_panel="The test")


def _setting(text: str, **limits: int) -> Any:
    return typer.Option(help=text, rich_help_panel="The test", **limits)  # pyright: ignore


class _Results(NamedTuple):
    table: "list[Columns]"
    lines: list[str]
    failures: list[str]
    reached: dict[str, Any]
    draw: Callable[[Any], Any]  # given the module of figures, which is slow to import


def simulate(
    model: ModelName,
    protocol: Annotated[str, typer.Argument(metavar="PROTOCOL", help=", ".join(PROTOCOLS))],
    amplitude: Annotated[str | None, _values("Of strain, or in Pa with --control stress.")] = None,
    omega: Annotated[str | None, _values("Angular frequency in rad/s.")] = None,
    rate: Annotated[str | None, _values("Shear or Hencky rate, in 1/s.")] = None,
    strain: Annotated[str | None, _values("Size of a step strain, as a fraction.")] = None,
    stress: Annotated[str | None, _values("Stress of creep and recovery, in Pa.")] = None,
    duration: Annotated[str | None, _values("Of the shear or creep, in s.")] = None,
    hold: Annotated[str | None, _values("Of the rest that follows, in s.")] = None,
    rise_time: Annotated[str | None, _values("Of a step strain, in s.")] = None,
    initial_rate: Annotated[str | None, _values("Start creep already flowing, in 1/s.")] = None,
    control: Annotated[Literal["strain", "stress"] | None, _setting("What oscillates.")] = None,
    flow: Annotated[_Flow | None, _setting("Of a steady rate.")] = None,
    cycles: Annotated[int | None, _setting("Oscillate from rest, not steadily.", min=1)] = None,
    points: Annotated[int | None, _setting("Samples in a cycle or stage.", min=8)] = None,
    temperature: Temperature = None,
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="Write the table.")] = None,
    figure: Figure = None,
    band: WithBand = True,
) -> None:
    """Run a standard test on a law.

    VALUES is a number, a list such as 0.1,1,10, or a logarithmic range such as 0.01:10:25.
    """
    test, settings = _settings(
        protocol,
        **{"amplitude": amplitude, "omega": omega, "rate": rate, "strain": strain},
        **{"stress": stress, "duration": duration, "hold": hold, "rise_time": rise_time},
        **{"initial_rate": initial_rate, "control": control, "cycles": cycles, "points": points},
        flow=flow,
    )
    import jax

    from ..readers.tidy import write_table

    opened = open_model(model).at(temperature)
    refuse_to_overwrite(filter(None, (out, figure)), opened.files)
    require_figure_format(figure)
    run = _flow_curve if test == "flow-curve" else _sweep if "sweep" in test else _time_series
    with jax.enable_x64():
        results = run(opened if band and (out or figure) else opened.without_band(), test, settings)

    print("\n".join(_first(results.lines + results.failures)))
    opened.warn(results.reached | {"omega": settings.get("omega", [])})
    if out:
        write_table(out, [{**block, **opened.stated()} for block in results.table])
        say(f"Wrote {out}")
    if figure:
        from ..report import canvas, protocol_figures

        canvas.save_figure(results.draw(protocol_figures), figure)
        say(f"Wrote {figure}")
    if results.failures:
        raise typer.Exit(1)


def _first(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    half = _MOST_LINES // 2
    return [*lines[:half], f"... and {len(lines) - 2 * half} more lines ...", *lines[-half:]]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _settings(protocol: str, **options: Any) -> tuple[str, dict[str, Any]]:
    """The protocol's proper name and all its settings, with each VALUES option as a list."""
    names = {name.replace("-", ""): name for name in PROTOCOLS}
    test = names.get(protocol.lower().replace("-", "").replace("_", ""))
    if test is None:
        raise InputError(
            f"{protocol!r} is not a protocol. Use one of {', '.join(PROTOCOLS)}. For a history in"
            " a file, use rhinn predict."
        )
    given = {name: x for name, x in options.items() if x is not None}
    if stray := [name for name in given if name not in PROTOCOLS[test]]:
        takes = ", ".join(map(_flag, PROTOCOLS[test]))
        raise InputError(f"{_flag(stray[0])} does not apply to {test}, which takes {takes}.")
    settings = PROTOCOLS[test] | given
    if given.get("control") == "stress":
        settings["amplitude"] = given.get("amplitude", ...)
    if missing := [name for name, x in settings.items() if x is ...]:
        raise InputError(f"{test} needs a stress. Give {_flag(missing[0])}, in Pa.")
    lists = {
        k: _numbers(k, x) for k, x in settings.items() if isinstance(x, str) and k not in _WORDS
    }
    tests = math.prod(map(len, lists.values()))
    samples = tests * settings.get("points", 1) * (settings.get("cycles") or 1)
    if tests > MAX_TESTS or samples > MAX_SAMPLES:
        raise InputError(
            f"That is {tests:,} tests and {samples:,} samples. Ask for at most {MAX_TESTS:,} and"
            f" {MAX_SAMPLES:,}."
        )
    return test, settings | lists


def _numbers(name: str, text: str) -> list[float]:
    import numpy as np

    try:
        if ":" not in text:
            numbers = [float(part) for part in text.split(",")]
        else:
            low, high, count = text.split(":") + [_RANGE_COUNT] * (text.count(":") == 1)
            usable = 0 < float(low) * float(high) < math.inf and int(count) <= MAX_TESTS
            numbers = np.geomspace(float(low), float(high), int(count)).tolist() if usable else []
    except ValueError:
        numbers = []
    if not numbers or not all(math.isfinite(x) and (x > 0 or name in _SIGNED) for x in numbers):
        raise InputError(
            f"{_flag(name)} is {text!r}. Give a {'finite' if name in _SIGNED else 'positive'}"
            " number, a list such as 0.1,1,10, or a logarithmic range such as 0.01:10:25, of at"
            f" most {MAX_TESTS:,} values."
        )
    return list(dict.fromkeys(numbers))


def _time_series(model: Model, test: str, settings: dict[str, Any]) -> _Results:
    """One run for each combination of the listed values."""
    import jax

    from .. import rheometer

    build = getattr(rheometer.protocols, {"start-up": "startup"}.get(test, test.replace("-", "_")))
    lists = {name: x for name, x in settings.items() if isinstance(x, list)}
    protocols, responses, lines, failures = [], {}, [], []
    for values in itertools.product(*lists.values()):
        case = dict(zip(lists, values, strict=True))
        varied = [name for name in lists if len(lists[name]) > 1] or list(lists)[:1]
        name = " ".join(f"{key} {case[key]:.6g}" for key in varied)
        protocols.append(protocol := build(**settings | case))
        responses[name] = response = jax.device_get(rheometer.simulate(model.law, protocol))
        if failure := response.failure():
            failures.append(f"{name}: {failure}")
        elif test == "oscillation":
            last_cycle = jax.tree.map(lambda x: x[-settings["points"] :] if x.ndim else x, response)
            found = rheometer.harmonics(last_cycle, case["omega"])
            lines.append(
                f"{name}: G′ = {found.storage:.5g} Pa, G″ = {found.loss:.5g} Pa,"
                f" {found.dissipation:.5g} J/m³ dissipated in a cycle"
            )
        else:
            lines.append(
                "{}: at {:.5g} s, strain {:.5g}, rate {:.5g} /s, stress {:.5g} Pa".format(
                    name, *map(float, response.end)
                )
            )
    flow, control = protocols[0].flow, protocols[0].control
    bounds = model.bounds(
        lambda x: x.around_responses(protocols, [*responses.values()]), len(protocols)
    )
    table: list[Columns] = [
        tidy_columns(name, control, response, flow) | band_columns(ends)
        for (name, response), ends in zip(responses.items(), bounds, strict=True)
    ]
    reached = extremes(list(responses.values()))
    return _Results(
        table, lines, failures, reached, lambda f: f.response_figure(responses, control, bounds)
    )


def _sweep(model: Model, test: str, settings: dict[str, Any]) -> _Results:
    import jax
    import numpy as np

    from .. import rheometer
    from ..data import Moduli

    amplitude, omega = np.meshgrid(settings["amplitude"], settings["omega"], indexing="ij")
    options = {name: settings[name] for name in ("control", "points")}
    cycles = jax.device_get(rheometer.steady_cycles(model.law, amplitude, omega, **options))
    found = rheometer.harmonics(cycles, omega)
    failures = [
        f"amplitude {amplitude[i]:.6g} omega {omega[i]:.6g}: {_member(cycles, i).failure()}"
        for i in zip(*np.nonzero(~cycles.ok), strict=True)
    ]
    shown = {"amplitude": amplitude, "omega (rad/s)": omega}
    lines = _aligned(shown | {"G′ (Pa)": found.storage, "G″ (Pa)": found.loss})
    statuses = np.array([status.name.lower() for status in rheometer.Status])[cycles.status]
    table = {"amplitude": amplitude} | _harmonic_columns(found) | {"status": statuses}
    strain = np.where(found.strain_amplitude > 0, found.strain_amplitude, np.nan).ravel()
    rows = Moduli(omega.ravel(), found.storage.ravel(), found.loss.ravel(), strain=strain)
    (bounds,) = model.bounds(lambda x: x.around([rows], [rows]), 1)
    ends = {name: np.reshape(x, (2, *omega.shape)) for name, x in bounds.items()}
    table |= band_columns(ends, "{}_modulus_pa".format)
    by_frequency = test == "frequency-sweep"
    return _Results(
        [table],
        lines,
        failures,
        extremes([cycles]),
        lambda f: f.moduli_figure(found, by_frequency, ends),
    )


def _member(batch: Any, index: Any) -> Any:
    import jax

    return jax.tree.map(lambda x: x[index], batch)


def _harmonic_columns(found: "Harmonics") -> dict[str, Any]:
    columns = {
        "omega_rad_per_s": found.omega,
        "strain_amplitude": found.strain_amplitude,
        "stress_amplitude_pa": found.stress_amplitude,
        "storage_modulus_pa": found.storage,
        "loss_modulus_pa": found.loss,
        "dissipation_j_per_m3": found.dissipation,
    }
    for index, order in enumerate(found.orders[::2]):
        columns[f"e{order}_pa"] = found.elastic_chebyshev[..., index]
        columns[f"v{order}_pa_s"] = found.viscous_chebyshev[..., index]
    return columns


def _flow_curve(model: Model, test: str, settings: dict[str, Any]) -> _Results:
    import numpy as np

    from ..data import FlowCurve
    from ..readers.tidy import stated
    from ..rheometer import predict

    rates = np.array(settings["rate"])
    curve = predict(model.law, FlowCurve(rates, flow=settings["flow"]))
    stress, columns = curve.stress, {"rate": rates, "stress": curve.stress}
    if curve.flow == "shear" and curve.n1 is not None:
        columns["n1"] = curve.n1
    lines = _aligned(
        dict(zip(("rate (1/s)", "stress (Pa)", "N1 (Pa)"), columns.values(), strict=False))
    )
    failures = []
    if unsteady := int(np.isnan(stress).sum()):
        failures.append(f"The law has no steady flow at {unsteady} of the {rates.size} rates.")
    table = {heading(k): x for k, x in columns.items()}
    (bounds,) = model.bounds(lambda x: x.around([curve], [curve]), 1)
    table |= stated(curve, ()) | band_columns({k: x for k, x in bounds.items() if k in columns})
    reached = {"rate": np.abs(rates), "stress": np.abs(stress)}
    return _Results(
        [table],
        lines,
        failures,
        reached,
        lambda f: f.flow_curve_figure(rates, stress, bounds.get("stress")),
    )


def _aligned(columns: dict[str, Any]) -> list[str]:
    rows = zip(*(values.ravel() for values in columns.values()), strict=True)
    header = "".join(f"{heading:>15}" for heading in columns)
    return [header, *("".join(f"{x:15.5g}" for x in row) for row in rows)]
