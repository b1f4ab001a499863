"""ADO as a library: your own network, optimiser and term, then `vmap` over many problems."""

import flax.linen as nn
import jax
import numpy as np
import optax

import rhinn_jax as rj
from rhinn_jax import ado


class Siren(nn.Module):
    widths: list[int]

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        for width in self.widths:
            inputs = jax.numpy.sin(nn.Dense(width)(inputs))
        return nn.Dense(1)(inputs)


def simulated(modulus: float) -> list[rj.Experiment]:
    """Noisy cycles of a Maxwell liquid with friction."""
    law = rj.Law({"rate": modulus, "stress": -0.5, "tanh(rate)*abs(stress)": -0.4})
    cycles = [rj.protocols.oscillation(a, omega, points=64) for a, omega in [(2, 0.4), (1, 2.0)]]
    return [rj.simulated_experiment(law, cycle, noise=0.005) for cycle in cycles]


library = rj.Library(["stress", "rate", "accel", "stress**3", "tanh(rate)*abs(stress)"])
schedule = ado.Schedule(rounds=4, adam_steps=1000, lbfgs_steps=0, collocation=0)
network, optimiser, key = Siren([24, 24]), optax.adamw(5e-3), jax.random.key(0)

found = ado.fit(
    simulated(100),
    key=key,
    library=library,
    schedule=schedule,
    network=network,
    optimiser=optimiser,
)
print(found.law)

# `train` is a pure function of pytrees. Problems of one shape stack, and a bootstrap is a problem.
method = ado.ADO(network, schedule, optimiser)
problems = [ado.prepare(simulated(modulus), library, schedule) for modulus in (100, 3000)]
materials = jax.tree.map(lambda *leaves: np.stack(leaves), *problems)


def bootstrap(problem: ado.Problem) -> jax.Array:
    keys = jax.random.split(key, 4)
    return jax.vmap(lambda key: method.train(problem.bootstrap(key), key).law.coefficients)(keys)


moduli = np.asarray(jax.jit(jax.vmap(bootstrap))(materials))[..., 1]
for samples in moduli:
    print(f"modulus {samples.mean():.0f} ± {samples.std():.1f} Pa")
