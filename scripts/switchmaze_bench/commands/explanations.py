"""Prints how often the first row of `explain()` names the one state and action that changed.

Usage: python -m switchmaze_bench.commands.explanations [dev | test]
"""

import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache
from itertools import islice, product
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from gym_switchmaze import Transition, random_layout
from gym_switchmaze.maze.geometry import BLOCKING_BIT, MOVES
from switchmaze_agents import AGENTS
from switchmaze_bench.commands.trials import FIRST_SEED
from switchmaze_bench.reporting.markup import markdown
from switchmaze_detectors import Auto

Rng = np.random.Generator
#: A next state, a reward, and whether the episode terminates.
Outcome = tuple[int, float, bool]

REPEATS = 20
#: The change comes within this range of steps, to a pair that was tried in the `LATELY` before it.
SWITCH_STEPS, LATELY = (3000, 12_000), 500
HORIZON, EPISODE_STEPS = 5000, 200
#: Ranges: of a noisy world's slip, of the chance of the other outcome, and of a reward's shift.
SLIP, ODDS, SHIFT = (0.05, 0.3), (0.3, 0.7), (0.5, 2.0)
REWARD_SPREAD = 0.5


class World(NamedTuple):
    outcomes: list[list[Outcome]]  # [state][action]
    starts: list[int]
    seen: list[int]  # each state's observation


def graph(rng: Rng) -> World:
    shape = states, _ = int(rng.integers(5, 80)), int(rng.integers(2, 6))
    drawn = rng.integers(states, size=shape), rng.integers(-1, 2, shape), rng.random(shape) < 0.03
    rows = zip(*(each.tolist() for each in drawn), strict=True)
    return World([[*zip(*row, strict=True)] for row in rows], [0], [*range(states)])


def maze(rng: Rng, by_view: bool = False) -> World:
    layout = random_layout(side := int(rng.integers(5, 11)), seed=rng)
    start, goal = (row * side + column for row, column in (layout.start, layout.goal))
    views, outcomes = layout.views.ravel().tolist(), []
    for cell, view in enumerate(views):
        moves = zip(MOVES, BLOCKING_BIT, strict=True)
        ends = [cell if view >> bit & 1 else cell + dr * side + dc for (dr, dc), bit in moves]
        outcomes.append([(end, float(end == goal), end == goal) for end in ends])
    return World(outcomes, [start], views if by_view else [*range(len(views))])


def toy_text(name: str, **keywords: Any) -> World:
    newest = max(each for each in gym.registry if each.startswith(f"{name}-v"))
    env: Any = gym.make(newest, **keywords).unwrapped
    outcomes = [[ways[0][1:] for ways in actions.values()] for actions in env.P.values()]
    starts = np.flatnonzero(env.initial_state_distrib).tolist()
    return World(outcomes, starts, [*range(len(outcomes))])


def lake(rng: Rng) -> World:
    desc = generate_random_map(int(rng.integers(4, 9)), seed=int(rng.integers(2**31)))
    return toy_text("FrozenLake", desc=desc, is_slippery=False)


_fixed = cache(toy_text)


def taxi(rng: Rng) -> World:
    """With one errand, since all 500 states would not repeat in a run this short."""
    return _fixed("Taxi")._replace(starts=[int(rng.choice(_fixed("Taxi").starts))])


WORLDS: dict[str, Callable[[Rng], World]] = {
    "graph": graph,
    "maze by position": maze,
    "maze by view": lambda rng: maze(rng, by_view=True),
    "lake": lake,
    "cliff": lambda rng: _fixed("CliffWalking"),
    "taxi": taxi,
}
FACTORS = {
    "world": [*WORLDS],
    "noise": ["none", "slip", "slip and rewards"],
    "change": ["outcome", "odds", "reward"],
    "agent": ["random", "q-learning"],
}


class Trial:
    """An agent in a world of which one state and action, the `pair`, changes."""

    def __init__(self, seed: int, world: str, noise: str, change: str, agent: str) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.world, self.change = WORLDS[world](rng), change
        self.slip = rng.uniform(*SLIP) * (noise != "none")
        self.spread = REWARD_SPREAD * (noise == "slip and rewards")
        self.chance = {"outcome": 1, "odds": rng.uniform(*ODDS), "reward": 0}[change]
        self.shift = rng.uniform(*SHIFT) * rng.choice([-1, 1]) * (change == "reward")
        spaces = map(gym.spaces.Discrete, (max(self.world.seen) + 1, len(self.world.outcomes[0])))
        self.agent, self.detector = AGENTS[agent](*spaces, seed=seed), Auto()
        self.pair: tuple[int, int] | None = None
        self.detour: Outcome = 0, 0.0, False

    def alarms(self) -> Iterator[tuple[tuple[int, int], bool]]:
        """Stops at each alarm from the pair's first try on. Gives the pair as the agent sees it,
        and whether the alarm is due to the change: the first, while a twin detector is silent that
        gets the same steps with the pair's old outcomes.
        """
        steps = self._steps()
        before = [pair for pair, *_ in islice(steps, int(self.rng.integers(*SWITCH_STEPS)))]
        lately = sorted({*before[-LATELY:]})
        state, action = self.pair = lately[self.rng.integers(len(lately))]
        # The other outcome is that of another action there, or failing that of any state.
        own, usual = self.world.outcomes[state], self.world.outcomes[state][action]
        anywhere = [each for row in self.world.outcomes for each in row]
        others = next(filter(None, ([x for x in xs if x[0] != usual[0]] for xs in (own, anywhere))))
        self.detour = others[self.rng.integers(len(others))]
        twin, met, due = deepcopy(self.detector), False, True
        for pair, alarm, unchanged in islice(steps, HORIZON):
            met |= pair == self.pair
            due = due and not (twin.update(unchanged) and met)
            if alarm and met:
                yield (self.world.seen[state], action), due
                due = False

    def _steps(self) -> Iterator[tuple[tuple[int, int], bool, Transition]]:
        """Each step's state and action, its alarm, and what it would have given with no change."""
        (outcomes, starts, seen), rng = self.world, self.rng
        while True:
            state = starts[rng.integers(len(starts))]
            for step in range(1, EPISODE_STEPS + 1):
                pair = state, move = state, self.agent.act(seen[state])
                if rng.random() < self.slip:
                    move = int(rng.integers(len(outcomes[state])))
                after, reward, ended = outcomes[state][move]
                noise, late = self.spread * rng.normal(), step == EPISODE_STEPS
                real = unchanged = Transition(
                    seen[state], pair[1], reward + noise, seen[after], ended, late
                )
                if pair == self.pair:
                    if move == pair[1] and rng.random() < self.chance:
                        after, reward, ended = self.detour
                    reward += noise + self.shift
                    real = real._replace(reward=reward, next_obs=seen[after], terminated=ended)
                self.agent.learn(real)
                yield pair, self.detector.update(real), unchanged
                if ended:
                    break
                state = after


def trials(split: str, repeats: int) -> Iterator[tuple[tuple[str, ...], Trial]]:
    for seed, factors in enumerate([*product(*FACTORS.values())] * repeats, FIRST_SEED[split]):
        yield factors, Trial(seed, *factors)


def verdicts(trial: Trial) -> Iterator[tuple[bool, bool]]:
    """For each alarm: is the first row the changed pair, and is the alarm due to the change?"""
    for changed, due in trial.alarms():
        first = trial.detector.explain()[["obs", "action"]][:1]
        yield [*first.itertuples(index=False, name=None)] == [changed], due


def _share(right: pd.Series) -> str:
    return f"{right.mean():.1%} of {len(right)}"


def main(split: str = "test") -> None:
    rows = [
        (*factors, *each) for factors, trial in trials(split, REPEATS) for each in verdicts(trial)
    ]
    every = pd.DataFrame(rows, columns=[*FACTORS, "right", "due"]).assign(all="all")
    shares = {
        name: pd.concat(alarms.groupby(key)["right"].apply(_share) for key in ["all", *FACTORS])
        for name, alarms in (("Alarms due to it", every[every["due"]]), ("All alarms", every))
    }
    print(markdown(pd.DataFrame(shares).fillna("").rename_axis("Trials").reset_index()))


if __name__ == "__main__":
    main(*sys.argv[1:])
