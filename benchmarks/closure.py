"""The closure: the cost of its gradient, its errors beside the plain search, and an ablation.

    python -m benchmarks.closure gradient
    python -m benchmarks.closure rough --seeds 1 2 --cases shape
    python -m benchmarks.closure measured
    python -m benchmarks.closure rough --seeds 1 --cases gain --ablation

Errors are those of the suite's scorer, on each case's test/ folder. With --ablation the search runs
with ADO as its proposer and with none. RHINN_SHARED names the folder that holds suite/ and lab/.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rhinn_jax.cli.running import run

from .accuracy import scorer, shared

_COLUMNS = {"stress": "stress_pa", "n1": "n1_pa", "storage": "storage_pa", "loss": "loss_pa"}


def gradient() -> None:
    """Of the squared stress, through a fluidity of about 1,000 weights."""
    import jax

    import rhinn_jax as rj

    network = rj.closure.PositiveNetwork([(0.1, 30.0), (0.1, 10.0)], depth=2, width=30)
    weights = jax.tree.map(lambda x: np.asarray(x, float) + 0.05, network.start(jax.random.key(0)))
    fluidity = rj.Closure(network, ["relaxation_time*rate", "size"], weights)
    law = rj.assemblies.MAXWELL(modulus=100.0, relaxation_time=1.0, solvent_viscosity=1.0)
    law = law.with_closures(fluidity=fluidity)

    def seconds(function: Callable) -> float:
        compiled, times = jax.jit(function), []
        for _ in range(8):
            start = time.process_time()
            jax.block_until_ready(compiled(law))
            times.append(time.process_time() - start)
        return min(times)

    print(f"{sum(x.size for x in jax.tree.leaves(weights['params'])):,} weights")
    tests = {
        "start-up": rj.protocols.startup(2.0, 5.0),
        "cycle": rj.protocols.oscillation(2.0, 1.0),
    }
    for name, protocol in tests.items():

        def loss(law: rj.Assembly, protocol: rj.Protocol = protocol) -> jax.Array:
            return (rj.simulate(law, protocol).stress ** 2).sum()

        once, both = seconds(loss), seconds(jax.value_and_grad(loss))
        print(f"{name:9} {1e3 * once:.1f} ms; with its gradient, {both / once:.1f} times that")


def unseen_error(law: object, folder: Path) -> float:
    """As `lab.py` scores `rhinn predict`, but in this process: a network has no model file."""
    import pandas as pd

    import rhinn_jax as rj
    from rhinn_jax.cli import inputs

    def predict(tables: list) -> dict:
        found = {}
        with tempfile.TemporaryDirectory() as scratch:
            for table in tables:
                table.to_csv(source := Path(scratch, "in.csv"), index=False)
                (test,), _ = inputs.load([source], None, None, None, None, both_signals=False)
                result = rj.predict(law, test, lab.setting(table, "start") == "cycle" or None)
                names = _COLUMNS | {"strain": "strain", "rate": "rate"}
                columns = {column: getattr(result, name, None) for name, column in names.items()}
                found[test.name] = pd.DataFrame({k: x for k, x in columns.items() if x is not None})
        return found

    lab = scorer("lab")
    return float(np.mean([*lab.errors(lab.experiments(folder), predict).values()]))


def side_by_side(case: Path, tensor: bool = False) -> str:
    """The unseen error of each law, and in brackets that on the training tests."""
    import rhinn_jax as rj

    start = time.process_time()
    found = rj.discover(rj.read(case / "train"), closure=True, tensor=tensor)
    cost, chosen = time.process_time() - start, found.selection.chosen
    if not found.closure:
        return "no closure"
    contenders, errors = found.closure.contenders, {}
    for law in (found.law, *(x.law for x in contenders.values())):
        errors[id(law)] = errors.get(id(law)) or unseen_error(law, case / "test")
    cells = [f"{name} {errors[id(x.law)]:.2%} ({x.error:.2%})" for name, x in contenders.items()]
    verdict = "determined" if found.determined else "undetermined"
    lines = [x for x in str(found.law).splitlines() if x.startswith(("R", "η"))]
    returned = f"returned {errors[id(found.law)]:.2%}, {chosen.nonlinear_size} nonlinear, {verdict}"
    return "  ".join(
        [*cells, returned, f"{cost:.0f} core-s\n   ", chosen.family or "; ".join(lines)]
    )


def ablation(case: Path) -> str:
    import rhinn_jax as rj

    tests, cells, errors = rj.read(case / "train"), [], {}
    for proposers in (["ado"], []):
        start = time.process_time()
        found = rj.discover(tests, proposers=proposers)
        cost, law = time.process_time() - start, str(found.law)
        errors[law] = errors.get(law) or unseen_error(found.law, case / "test")
        cells.append(f"{(proposers and 'ado') or 'none'} {errors[law]:.2%} in {cost:.0f} core-s")
    return "  ".join([*cells, "the same law" if len(errors) == 1 else "different laws"])


def cases(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Path]]:
    wanted = tuple(options.cases)
    if options.what == "measured":
        folders = (x for x in sorted((shared() / "lab").iterdir()) if (x / "test").exists())
        # The tests of this one differ in temperature, which a closure does not take.
        yield from (
            (x.name, x) for x in folders if x.name.startswith(wanted) and x.name != "polystyrene"
        )
        return
    rough = scorer("rough")
    for seed in options.seeds:
        # Each group draws its materials and its noise in order, so all of a wanted one is made.
        groups = {
            group: names
            for group, names in rough.GROUPS.items()
            if any(f"{group}-{name}".startswith(wanted) for name in names)
        }
        rough.make(folder := scratch / str(seed), seed, groups=groups)
        found = (x for x in sorted(folder.iterdir()) if x.name.startswith(wanted))
        yield from ((f"{x.name}, seed {seed}", x) for x in found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["gradient", "rough", "measured"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--cases", nargs="+", default=[""], help="those whose names start so")
    parser.add_argument("--ablation", action="store_true", help="of ADO, with no closure")
    parser.add_argument("--tensor", action="store_true", help="skip the equations in shear")
    options = parser.parse_args()

    import jax

    jax.config.update("jax_enable_x64", True)
    if options.what == "gradient":
        return gradient()
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in cases(options, Path(scratch)):
            line = ablation(case) if options.ablation else side_by_side(case, options.tensor)
            print(f"{name:28} {line}", flush=True)


if __name__ == "__main__":
    run(main)
