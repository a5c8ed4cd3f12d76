"""The JAX peers. Run by `benchmark.py` in an environment of their own.

Usage: jax_peers.py sga TABLES.npz RUNS STEPS | jax_peers.py gymnax COPIES
Prints steps a second, without compile time: CPU seconds on one core for sga, else wall seconds.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ALPHA, GAMMA, BASELINE, STEP_LIMIT, SWITCH_AT = 0.05, 0.9, 0.01, 2500, 1500


def rate(work: Callable[[], Any], steps: int, clock: Callable[[], float]) -> float:
    jax.block_until_ready(work())
    seconds = []
    for _ in range(3):
        began = clock()
        jax.block_until_ready(work())
        seconds.append(clock() - began)
    return steps / min(seconds)


def sga(tables_path: str, runs: int, steps: int) -> float:
    """SGA on the same mazes in float32, as jit + scan + vmap. Takes the best of several forms."""
    tables = np.load(tables_path)
    views, moves = jnp.asarray(tables["views"], jnp.float32), jnp.asarray(tables["moves"])
    start, goal = int(tables["start"]), int(tables["goal"])

    def step(carry: Any, draw: Any) -> Any:
        weights, trace, cell, age, episode = carry
        layout = (episode >= SWITCH_AT).astype(jnp.int32)
        view = views[layout, cell]
        outputs = jax.nn.sigmoid((view[:, None] * weights).sum(0))
        running = jnp.cumsum(outputs)
        action = (running[:-1] <= draw * running[-1]).sum()
        cell = moves[layout, cell, action]
        slope = (1 - outputs) * ((jnp.arange(4) == action) - outputs / running[-1])
        trace = view[:, None] * slope + GAMMA * trace
        weights += ALPHA * ((cell == goal) - BASELINE) * trace
        ended = (cell == goal) | (age + 1 == STEP_LIMIT)
        cell, age = jnp.where(ended, start, cell), jnp.where(ended, 0, age + 1)
        return (weights, trace, cell, age, episode + ended), None

    def form(axis: int, unroll: int) -> float:
        batched = jax.vmap(step, in_axes=axis, out_axes=axis)
        zeros = jnp.zeros((runs, 8, 4) if axis == 0 else (8, 4, runs))
        counter = jnp.zeros(runs, jnp.int32)

        @jax.jit
        def train(key: Any) -> Any:
            draws = jax.random.uniform(key, (steps, runs))  # in bulk: far quicker than key splits
            first = zeros, zeros, counter + start, counter, counter
            return jax.lax.scan(batched, first, draws, unroll=unroll)[0]

        key = jax.random.key(0, impl="rbg")
        assert train(key)[-1].mean() > steps / 200, "the peer must learn the maze"
        return rate(lambda: train(key), runs * steps, time.process_time)

    return max(form(axis, unroll) for axis in (0, -1) for unroll in (1, 4))


def gymnax_steps(copies: int) -> float:
    """FourRooms, jitted and vmapped, called once a step from Python as a vector env is."""
    import gymnax

    env, parameters = gymnax.make("FourRooms-misc")
    keys = jax.random.split(jax.random.key(0), copies)
    _, first = jax.vmap(env.reset, (0, None))(keys, parameters)
    step = jax.jit(jax.vmap(lambda key, state, action: env.step(key, state, action, parameters)))
    actions = [jnp.asarray(row) for row in np.random.default_rng(0).integers(4, size=(200, copies))]

    def work() -> Any:
        state = first
        for row in actions:
            obs, state, *_ = step(keys, state, row)
        return obs

    return rate(work, copies * len(actions), time.perf_counter)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["sga", path, runs, steps]:
            if hasattr(os, "sched_setaffinity"):  # threads would only add to JAX's CPU time
                os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(sga(path, int(runs), int(steps)))
        case ["gymnax", copies]:
            print(gymnax_steps(int(copies)))
