"""CH-6-ARS on gymnax's Pendulum: one compiled scan, vmapped over seeds and candidates."""

import gymnax
import jax
import jax.numpy as jnp

SIZE, N_DELTA, HORIZON, DELTA_STD, LEARNING_RATE = 7, 8, 200, 0.3, 0.018
STEPS_PER_UPDATE = 2 * N_DELTA * HORIZON
env, parameters = gymnax.make("Pendulum-v1")


def act(weights: jax.Array, observation: jax.Array) -> jax.Array:
    x = observation / jnp.array([1.0, 1.0, 8.0])
    orders = [jnp.ones(3), x]
    for _ in range(SIZE - 2):
        orders.append(2 * x * orders[-1] - orders[-2])
    first, second, third = jnp.stack(orders, axis=1)
    return 2 * jnp.clip((weights.reshape(SIZE, SIZE, SIZE) @ third) @ second @ first, -1, 1)


def episode(weights: jax.Array, key: jax.Array) -> jax.Array:
    def step(carry: tuple, _: None) -> tuple:
        observation, state = carry
        # step_env skips the automatic reset, which would be computed and thrown away at every step.
        observation, state, reward, *_ = env.step_env(key, state, act(weights, observation), parameters)
        return (observation, state), reward

    return jax.lax.scan(step, env.reset_env(key, parameters), length=HORIZON)[1].sum()


def update(weights: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    keys = jax.random.split(key, 2 * N_DELTA + 1)
    deltas = jax.random.normal(keys[0], (N_DELTA, SIZE**3))
    returns = jax.vmap(episode)(weights + DELTA_STD * jnp.concatenate([deltas, -deltas]), keys[1:])
    step_size = LEARNING_RATE / (N_DELTA * returns.std(ddof=1) + 1e-6)
    return weights + step_size * (returns[:N_DELTA] - returns[N_DELTA:]) @ deltas, returns.mean()


@jax.jit(static_argnums=(0, 1))
def train(seeds: int, updates: int) -> jax.Array:
    """The candidates' mean return at each update of each seed."""

    def one_seed(seed: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), updates + 1)
        return jax.lax.scan(update, jax.random.uniform(keys[0], (SIZE**3,), minval=-1e-3, maxval=1e-3), keys[1:])[1]

    return jax.vmap(one_seed)(jnp.arange(seeds))
