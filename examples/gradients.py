"""Laws are pytrees: differentiate a simulated stress by one, and map over materials."""

import jax
import jax.numpy as jnp

import rhinn_jax as rj

cycle = rj.protocols.oscillation(amplitude=0.1, omega=2.0)


def peak_stress(law: rj.Law) -> jax.Array:
    return rj.simulate(law, cycle).stress.max()


gradient = jax.grad(peak_stress)(rj.families.MAXWELL(modulus=100.0, relaxation_time=0.5))
by_term = dict(zip(map(str, gradient.terms), gradient.coefficients.tolist(), strict=True))

times = jnp.array([0.05, 0.5, 5.0])
peaks = jax.vmap(lambda time: peak_stress(rj.families.MAXWELL(100.0, time)))(times)
print(f"d(peak stress)/d(coefficient): {by_term}\npeak stress by relaxation time: {peaks}")
