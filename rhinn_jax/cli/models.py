"""The MODEL argument: finding the law that it names, and warning of use beyond its data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..errors import InputError
from .running import say

if TYPE_CHECKING:
    from ..law import AnyLaw, ShiftedLaw
    from ..rheometer.band import Band, Bounds

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model.json, or carbopol for the paper's Table 1.")
]
WithBand = Annotated[
    bool, typer.Option("--band/--no-band", help="Add the 90% band, if the model has one.")
]
Temperature = Annotated[
    float | None,
    typer.Option(metavar="°C", help="For a law that depends on it. By default its reference."),
]
_MARGIN = 1.1  # a training record itself must not be called an extrapolation
_UNITS = {"strain": "", "rate": " /s", "stress": " Pa", "omega": " rad/s"}


class Model(NamedTuple):
    law: "AnyLaw"
    details: Mapping[str, Any]  # the whole of the model file
    files: list[Path]  # what must not be overwritten
    shifted: "ShiftedLaw | None" = None  # if it depends on a condition; `law` is then at one value
    level: float | None = None  # that value, if it is not left to each test

    def at(self, temperature: float | None) -> "Model":
        """The plain law at that temperature, or else at its reference, which it then names."""
        from ..data.levels import TEMPERATURE
        from ..law.fixing import fixed_at

        condition = self.shifted and self.shifted.condition
        if temperature is not None and not (condition and condition.name == TEMPERATURE):
            raise InputError(
                "The law does not depend on temperature. Leave out --temperature, or find a law"
                " from tests at several."
            )
        if not (self.shifted and condition):
            return self
        level = condition.reference if temperature is None else temperature
        law, details = fixed_at(self.shifted, self.details, level)
        if temperature is None:
            other = "--temperature" if condition.name == TEMPERATURE else "law.at(value) in Python"
            say(f"This is the law {condition.where(level)}. For another, use {other}.")
        self.warn_beyond([level])
        return self._replace(law=law, details=details, level=level)

    def stated(self) -> dict[str, float]:
        """The column that says at which temperature a table was simulated, if that matters."""
        from ..data.levels import TEMPERATURE

        is_thermal = self.shifted and self.shifted.condition.name == TEMPERATURE
        return {"temperature_c": self.level} if is_thermal and self.level is not None else {}

    def warn_beyond(self, levels: Iterable[float]) -> None:
        from ..law.fixing import beyond

        if self.shifted and (sentence := beyond(self.shifted.condition, levels)):
            say(f"Warning: {sentence}")

    def without_band(self) -> "Model":
        return self._replace(details={**self.details, "band": None})

    def bounds(self, find: "Callable[[Band], list[Bounds]]", count: int) -> "list[Bounds]":
        """What `find` makes of the model's band, or that many empty bounds, saying why."""
        from ..rheometer.band_file import band_from_model
        from ..rheometer.shifted_band import ShiftedBand

        try:
            if band := band_from_model(self.shifted or self.law, self.details):
                fixed = isinstance(band, ShiftedBand) and self.level is not None
                return find(band.at(self.level) if fixed else band)  # pyright: ignore
        except InputError as fault:
            say(f"Warning: there is no band on this prediction. {fault}")
        return [{}] * count

    def warn(self, reached: Mapping[str, Iterable[float]]) -> None:
        """Say if the law is not determined, or if the values `reached` lie outside its data."""
        if self.details.get("determined") is False:
            say('Warning: the data did not determine this law. See "verdict" in its file.')
        covered = self.details.get("range")
        if isinstance(covered, dict) and (excesses := list(_excesses(covered, reached))):
            moved = ", once shifted to the reference" * bool(self.shifted and self.level is None)
            listed = "; ".join(excesses)
            say(f"Warning: this is outside the range that the data covered{moved}: {listed}.")


def _excesses(covered: dict[str, Any], reached: Mapping[str, Iterable[float]]) -> Iterator[str]:
    for name, values in reached.items():
        limit, unit = covered.get(name), _UNITS[name]
        bounds = limit if name == "omega" else [0, limit]
        if not (isinstance(bounds, list) and len(bounds) == 2 and all(map(_is_size, bounds))):
            continue
        low, high = bounds
        values = [x for x in values if x == x]  # a failed simulation leaves NaN
        if values and max(values) > high * _MARGIN:
            yield f"{name} reaches {max(values):.3g}{unit}, and the data {high:.3g}{unit}"
        if values and min(values) < low / _MARGIN:
            yield f"{name} falls to {min(values):.3g}{unit}, and the data to {low:.3g}{unit}"


def _is_size(x: object) -> bool:
    return isinstance(x, int | float) and 0 <= x < 1e300


def open_model(name: str) -> Model:
    """The paper's law by its name, or the law in a file. `./carbopol` names a file."""
    from ..law import CARBOPOL, ShiftedLaw, plain, read_model

    if name == "carbopol":
        return Model(CARBOPOL, {}, [])
    law, details = read_model(name)
    return Model(plain(law), details, [Path(name)], law if isinstance(law, ShiftedLaw) else None)
