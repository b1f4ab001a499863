"""What rheometers and people call their columns, in English, German, French and Japanese."""

import functools
import re
import unicodedata
from typing import NamedTuple

from ..data import Geometry
from .units import UNITS, to_si

LABELS = (
    "experiment",
    "group",
    "action",
    "segment",
    "control",
    "start",
    "previous",
    "flow",
    "geometry",
    "status",
)  # text

# Before "|" stand the quantity's own names. After it stand symbols and words with other meanings:
# those count only with a fitting unit or none, and give way to a name.
_NAMES = {
    "experiment": "experiment, experiment name, experiment id, exp, exp id, expérience",
    "group": "test, test name, run, run id, sample, sample name, name, id, label, series, dataset,"
    " trial, step, step name, interval, interval no, versuch, probe, messung, abschnitt,"
    " abschnitt nr, essai, échantillon, intervalle",
    "action": "action name",
    "segment": "nr seg, seg, segment, seg nr, no seg, seg no, seg index",
    "point": "point no, meas pts, messpkt, punkt nr, pts mes, n° point, 測定点数, 測定点",
    "control": "control, controlled",
    "start": "start",
    "previous": "previous",
    "flow": "flow",
    "geometry": "geometry",
    "status": "status, état, ステータス",
    "inertia": "| inertia",
    "before": "| before",
    "period": "| period",
    "time": "time, elapsed time, test time, total time, period time, time sequence,"
    " time experiment, time sample, zeit, versuchszeit, messzeit, periodenzeit,"
    " temps, temps période, temps de période, 時間 | t, run time, global time, average time,"
    " timestamp, elapsed, durée",
    "step_time": "step time, interval time, time action, action time, segment time, t seg,"
    " abschnittszeit, intervallzeit, intervalle temps, temps intervalle",
    "strain": "strain, shear strain, deformation, shear deformation, scherdeformation, scherung,"
    " verformung, déformation de cisaillement, ひずみ, せん断ひずみ, 歪み"
    " | gamma, ga, gam, strain step, dehnung",
    "rate": "shear rate, strain rate, shear strain rate, scherrate, schergeschwindigkeit,"
    " schergefälle, deformationsrate, gradient de cisaillement, taux de cisaillement, vitesse de"
    " cisaillement, gradient de vitesse, vitesse de déformation, gamma dot, せん断速度"
    " | rate, gp, gdot, gamma, gamma p, gamma punkt",
    "stress": "stress, shear stress, schubspannung, scherspannung, contrainte, contrainte de"
    " cisaillement, せん断応力, 応力 | tau, sigma, spannung, sigma xy, tau xy, sigma 12, tau 12",
    "torque": "torque, drehmoment, couple, トルク | moment, m",
    "angle": "deflection angle, angular displacement, auslenkwinkel, drehwinkel, angle de"
    " déflexion, angle de déviation, déplacement angulaire, 偏向角"
    " | displacement, angle, phi, winkel",
    "frequency": "frequency, frequenz, fréquence, 周波数 | freq, f",
    "omega": "angular frequency, ang frequency, kreisfrequenz, pulsation, fréquence angulaire,"
    " 角周波数 | omega, w, ang freq",
    "speed": "rotational speed, angular velocity, drehzahl, winkelgeschwindigkeit, vitesse de"
    " rotation | velocity, speed, vitesse, om, omega, n",
    "storage_modulus": "storage modulus, elastic modulus, shear modulus elastic component,"
    " speichermodul, module de stockage, module de conservation, module élastique, g', g prime,"
    " 貯蔵弾性率 | storage, g1, gp",
    "loss_modulus": "loss modulus, viscous modulus, shear modulus viscous component, verlustmodul,"
    " module de perte, module visqueux, g'', g double prime, 損失弾性率 | loss, g2, gpp",
    "viscosity": "viscosity, shear viscosity, apparent viscosity, viskosität, scherviskosität,"
    " viscosité, viscosité de cisaillement, 粘度, せん断粘度 | eta, visc",
    "n1": "n1, first normal stress difference, 1st normal stress difference, erste"
    " normalspannungsdifferenz, 1 normalspannungsdifferenz",
    "normal_stress": "normal stress, normalspannung, contrainte normale",
    "relaxation_modulus": "relaxation modulus, relaxationsmodul, module de relaxation, 緩和弾性率"
    " | g t, modulus",
    "compliance": "creep compliance, kriechnachgiebigkeit, complaisance de fluage,"
    " クリープコンプライアンス | compliance, nachgiebigkeit, complaisance, j, j t",
    "loss_factor": "tan delta, loss factor, damping factor, loss tangent, verlustfaktor, facteur de"
    " perte",
    "phase": "phase angle, phase shift angle, phasenverschiebungswinkel, angle de phase | delta",
    "temperature": "temperature, temperatur, sample temperature, 温度 | temp, t",
    "complex_modulus": "complex modulus, complex shear modulus, shear modulus complex component,"
    " komplexer schubmodul, betrag schubmodul, module complexe, g*",
    "complex_viscosity": "complex viscosity, complex shear viscosity, komplexe viskosität, betrag"
    " viskosität, viscosité complexe, eta*, 複素粘度",
    "strain_amplitude": "oscillation strain, complex shear strain, strain amplitude, gamma 0,"
    " osc strain",
    "stress_amplitude": "oscillation stress, complex shear stress, stress amplitude, osc stress",
    "torque_amplitude": "oscillation torque",
    "angle_amplitude": "oscillation displacement",
    "stress_constant": "stress constant | a factor",
    "strain_constant": "strain constant | m factor",
    "geometry_inertia": "geometry inertia",
    "instrument_inertia": "instrument inertia",
    # Unused, but they mark a row as a header.
    "other": "normal force, axial force, normalkraft, force normale, gap",
}
_SYMBOLS = {
    "time": (),
    "strain": ("gamma",),
    "rate": ("gammadot",),
    "stress": ("tau", "sigma"),
    "storage_modulus": ("g'",),
    "loss_modulus": ("g''",),
    "omega": ("omega",),
    "frequency": ("f",),
    "viscosity": ("eta",),
    "compliance": ("j", "jt"),
    "relaxation_modulus": ("g", "gt"),
}
_ADJECTIVES = ("measured", "applied", "imposed", "raw")
_GREEK = {
    "γ": "gamma",
    "ɣ": "gamma",
    "τ": "tau",
    "σ": "sigma",
    "ω": "omega",
    "φ": "phi",
    "η": "eta",
    "δ": "delta",
}
_MARKS = {"\u0307": "dot", "˙": "dot", "’": "'", "′": "'", '"': "''", "”": "''"}
_SPELLED_OUT = str.maketrans(_GREEK | _MARKS)
_RHEOWIN_FONT = {"Á": "gp", "Â": "gamma", "‚": "tau"}  # its symbols, as a text file shows them
_WAVEFORM = re.compile(
    r"[(\[]?\s*(?:\b(?:for|für|pour)\s[^()]{0,20})?"
    r"(?:wave ?form|wellenform|sinuso[iï]d|forme d.onde)\w*\s*[)\]]?",
    re.IGNORECASE,
)
_INVALID = re.compile(r"invalid|ungültig|non valide|無効", re.IGNORECASE)
_GEOMETRIES: dict[Geometry, str] = {  # the first that fits, as in "cone and plate"
    "vane": r"vane|flügel|\bST\d",
    "cone": r"c[oô]ne\b|kegel|\bCP ?\d|\bC\d+/\d",
    "cylinder": r"[cz]ylind|couette|double (gap|wall)|\b(CC|DG|Z) ?\d",
    "plate": r"parallel|plate|platte|\bPP ?\d|\bPU?\d\d",
}
_BOUNDARY = re.compile(r"(?=[\s_.,/(\[{%-])|(?<=[a-z]{3})(?=[A-Z])")
_BRACKETED = re.compile(r"[(\[{][^()\[\]]*[)\]}]")
_CONNECTIVE = re.compile(r"(?:in|en)[\s_]+|[/,]\s*", re.IGNORECASE)
_LONGEST_HEADING = 120
_LONGEST_NAME = 6  # words, with the unit


class Meaning(NamedTuple):
    """What a heading says. Among columns of one quantity, the lowest rank is the one meant."""

    quantity: str
    unit: str | None
    rank: int


NAMED_BY_USER, NAME, SYMBOL, DOUBTFUL = range(4)


def key(text: str) -> str:
    """The text without case, accents, spaces and punctuation, and with Greek spelled out."""
    text = _RHEOWIN_FONT.get(text.strip(), text)
    text = unicodedata.normalize("NFKD", text.translate(_SPELLED_OUT)).casefold()
    return re.sub(r"[^\w'*]|_", "", text.translate(_SPELLED_OUT))


def _index() -> dict[str, list[tuple[str, int]]]:
    index: dict[str, list[tuple[str, int]]] = {}
    for quantity, words in _NAMES.items():
        for rank, names in enumerate(words.split("|"), NAME):
            for name in filter(None, map(key, names.split(","))):
                index.setdefault(name, []).append((quantity, rank))
    for quantity, symbols in _SYMBOLS.items():  # "Shear stress τ", "γ(t)", "measured stress"
        for name in [name for name, found in index.items() if found[0][0] == quantity]:
            longer = [name + symbol for symbol in (*symbols, "t")] + [w + name for w in _ADJECTIVES]
            for word in longer:
                index.setdefault(word, [(quantity, SYMBOL)])
    return index


_INDEX = _index()


def marks_waveform(text: str) -> bool:
    """Whether a heading, or the cell under it, says that the column holds whole cycles."""
    return bool(_WAVEFORM.search(text[:_LONGEST_HEADING]))


def marks_invalid(text: str) -> bool:
    """Whether a point's number or status says that the instrument rejects it."""
    return bool(_INVALID.search(text))


def geometry_in(text: str) -> Geometry | None:
    """The kind of geometry that a name or a maker's code stands for."""
    for kind, words in _GEOMETRIES.items():
        if re.search(words, text, re.IGNORECASE):
            return kind
    return None


def _splits(heading: str) -> list[tuple[str, str | None]]:
    """Every way to read the heading as a name and a unit, longest name first."""
    heading = unicodedata.normalize("NFKC", heading[:_LONGEST_HEADING])
    heading = _WAVEFORM.sub(" ", heading).strip("# \t\n")
    cuts = [match.start() for match in _BOUNDARY.finditer(heading) if match.start()]
    splits = [(heading[:cut], heading[cut:].strip(" _.\n")) for cut in reversed(cuts)]
    splits += [(heading[1:], "%")] * heading.startswith("%")
    return [*((name, unit) for name, unit in splits if unit), (heading, None)]


def _unit(rest: str) -> str | None:
    """The unit in what follows a name. "Strain 1" has none, but "Strain [1]" and "γ in 1" do."""
    if connective := _CONNECTIVE.match(rest):
        return rest[connective.end() :]
    return None if rest.strip("-") in ("", "1") else rest.removeprefix("-")


@functools.lru_cache(maxsize=4096)
def meaning(heading: str, unit_below: str | None = None) -> Meaning | None:
    """The quantity that a heading names, given the unit on a row below it, if any."""
    doubtful = None
    for name, rest in _splits(heading):
        unit = unit_below if rest is None else _unit(rest)
        for quantity, rank in _INDEX.get(key(name), ()):
            fits = to_si(quantity, unit) is not None
            telling = len(key(name)) > 1 or quantity == "time"  # a bare M or N could be anything
            if fits or (rest is None and telling and (not unit or rank == NAME)):
                # A capital T is a temperature, unless nothing else can be the time.
                return Meaning(quantity, unit, DOUBTFUL if name == "T" and not fits else rank)
            bracketed = rest is not None and _BRACKETED.fullmatch(rest)
            if bracketed and rank == NAME and not unit_below and quantity not in LABELS:
                doubtful = doubtful or Meaning(quantity, rest, DOUBTFUL)
    return doubtful


def unit_in(heading: str, quantity: str) -> str | None:
    """The unit at the end of a heading whose name is not in the vocabulary."""
    units = (_unit(rest) for _, rest in reversed(_splits(heading)) if rest)
    return next((unit for unit in units if to_si(quantity, unit)), None)


def is_called(heading: str, name: str) -> bool:
    """Whether `name` is the heading, with or without its unit."""
    return key(name) == key(heading) or any(
        key(name) == key(start) and (_BRACKETED.fullmatch(rest) or _CONNECTIVE.match(rest))
        for start, rest in _splits(heading)
        if rest
    )


def group_words(line: str) -> list[str]:
    """Split a header that has only spaces between its headings, and inside them."""
    words = re.findall(r"\S+(?:\s+[(\[][^()\[\]]*[)\]])*", line.lstrip("#% "))
    if all(_BRACKETED.fullmatch(word) for word in line.split()):
        return line.split()
    headings = []
    while words:
        sizes = range(min(_LONGEST_NAME, len(words)), 1, -1)
        size = next((size for size in sizes if _is_heading(" ".join(words[:size]))), 1)
        headings.append(" ".join(words[:size]))
        del words[:size]
    return headings


def _is_heading(text: str) -> bool:
    found = meaning(text)
    return found is not None and (found.quantity in UNITS or found.quantity in ("other", "point"))
