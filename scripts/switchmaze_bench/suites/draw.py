"""The seeded draws that made `odds`, `physics` and `robots`. Run this module with a folder."""

import json
import sys
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from switchmaze_bench.suites import SPLITS, Suite, Table, suite

#: The ranges of steps in which a switch falls.
EARLY, LATE = (4000, 6000), (16_000, 20_000)
PHYSICS_SWITCH = (6000, 12_000)
SMALL, LARGE, ABOUT_30_PERCENT = (1.2, 1.3), (1.6, 2.0), (0.27, 0.33)
#: For each env: what changes, and each component's spread while `policy-search` learns.
CLASSIC_CONTROL = {
    "CartPole-v1": (("masscart", "length", "force_mag", "gravity"), (0.5, 0.5, 0.05, 0.5)),
    "Acrobot-v1": (
        ("LINK_MASS_1", "LINK_MASS_2", "LINK_LENGTH_1", "LINK_MOI"),
        (0.3, 0.5, 0.6, 0.6, 1.5, 2.5),
    ),
    "Pendulum-v1": (("g", "m", "l"), (0.7, 0.7, 3.5)),
    "MountainCar-v0": (("force", "gravity"), (0.3, 0.02)),
    "MountainCarContinuous-v0": (("power",), (0.3, 0.02)),
}
#: Sensor noise, as a share of that spread.
NOISE = 0.02
ROBOTS = "Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"
ROBOT_PARTS = "body_mass", "geom_friction", "opt.gravity", "actuator_gear"
WORLDS_OF_A_KIND = 12


def odds(rng: np.random.Generator, split: str) -> Iterator[Table]:
    def between(low: float, high: float) -> float:
        return round(rng.uniform(low, high), 2)

    walls = suite("abrupt-v1")
    assert isinstance(walls, Suite)
    for number, layouts in enumerate(walls.entries(split)[:WORLDS_OF_A_KIND]):
        maze = {"layouts": layouts[:1], "observation": "position"}
        low, high = {"slip": between(0.05, 0.1)}, {"slip": between(0.3, 0.4)}
        moves, (first, second) = [0, 1, 2, 3], [*combinations(range(4), 2)][number // 2]
        moves[first], moves[second] = second, first
        paid = {"goal_reward": between(1.3, 2)} if number % 4 < 2 else {"step_reward": -0.015}
        lakes = [{"success_rate": between(0.33, 0.45)}, {"success_rate": between(0.75, 0.85)}]
        arms = [between(0.75, 0.9), *(between(0.1, 0.4) for _ in range(1 + number % 5))]
        rain = [
            {"rainy_probability": between(0.85, 0.95)},
            {"rainy_probability": between(0.5, 0.6)},
        ]
        turn = 1 if number % 4 < 2 else -1
        kinds: dict[str, Table] = {
            "slip rises": maze | {"phases": [low, high]},
            "slip falls": maze | {"phases": [high, low]},
            "reward": maze | {"slip": 0.1, "step_reward": -0.01, "phases": [{}, paid]},
            "controls": maze | {"slip": 0.1, "phases": [{}, {"action_map": moves}]},
            "lake": {
                "env": ("FrozenLake-v1", "FrozenLake8x8-v1")[number % 3 > 1],
                "phases": lakes[::turn],
            },
            "cliff": {
                "env": "CliffWalking-v1",
                "max_episode_steps": 200,
                "phases": [{}, {"is_slippery": True}][::turn],
            },
            "taxi": {"env": "Taxi-v4", "env_keywords": {"is_rainy": True}, "phases": rain[::turn]},
            "bandit": {
                "env": "SwitchBandit-v0",
                "env_keywords": {"chances": arms},
                "phases": [{}, {"chances": arms[::-1]}],
            },
        }
        for change, world in kinds.items():
            yield {"change": change, **world, **_switch(rng, (EARLY, LATE)[number % 2])}


def physics(rng: np.random.Generator, split: str) -> Iterator[Table]:
    for (env, (parts, spread)), noisy in product(CLASSIC_CONTROL.items(), (False, True)):
        still = {"sensor_noise": [round(NOISE * each, 6) for each in spread]} if noisy else {}
        for number in range(WORLDS_OF_A_KIND):
            factor = rng.uniform(*(SMALL, LARGE)[number % 2]) ** rng.choice([1, -1])
            change = {parts[number // 2 % len(parts)]: {"times": round(factor, 2)}}
            name = env.partition("-")[0] + ", noisy" * noisy
            phases = [still, still | change]
            yield {"change": name, "env": env, "phases": phases, **_switch(rng, PHYSICS_SWITCH)}


def robots(rng: np.random.Generator, split: str) -> Iterator[Table]:
    for env, sign, part in product(ROBOTS, (1, -1), ROBOT_PARTS):
        change = {f"model.{part}": {"times": round(1 + sign * rng.uniform(*ABOUT_30_PERCENT), 2)}}
        name = env.partition("-")[0]
        yield {"change": name, "env": env, "phases": [{}, change], **_switch(rng, LATE)}


def _switch(rng: np.random.Generator, span: tuple[int, int]) -> dict[str, Any]:
    return {"clock": "steps", "switch_at": [int(rng.integers(*span))]}


def text_of(draw: Any) -> str:
    """A suite's file, with a world on each line."""
    splits = [
        f'"{split}": [\n' + ",\n".join(map(json.dumps, draw(np.random.default_rng(seed), split)))
        for seed, split in enumerate(SPLITS)
    ]
    return "{" + "\n],\n".join(splits) + "\n]}\n"


if __name__ == "__main__":
    for draw in (odds, physics, robots):
        Path(sys.argv[1], f"{draw.__name__}-v1.json").write_text(text_of(draw), "utf-8")
