"""An experiment's runs, as tasks. No result depends on how they are split."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, product

from gym_switchmaze import Settings
from switchmaze_agents.training.compiled_loop import why_not_compiled
from switchmaze_bench.spec.experiment import Experiment, seen_by
from switchmaze_bench.spec.parts import NO_REACTION, SB3_AGENTS, Choice
from switchmaze_bench.spec.scenario_tables import Scenario
from switchmaze_bench.spec.schema import MAX_RUNS, Lengths
from switchmaze_bench.spec.worlds import World, has_control, spaces_of
from switchmaze_detectors.scoring.matching import NO_DETECTOR

#: A compiled arm is split into about this many tasks, each of which fills its lanes several times.
_SHARES, _FEWEST_RUNS, _MOST_RUNS = 16, 50, 200


@dataclass(frozen=True)
class Arm:
    """Runs that differ only in seed and world. All its detectors watch the same runs."""

    scenario: str
    lengths: Lengths
    max_episode_steps: int
    agent: Choice
    detectors: list[Choice]
    reaction: Choice
    compiled: bool
    control: bool
    calibration: bool
    first_seed: int

    @property
    def watchers(self) -> list[str]:
        """What its rows have in the column `detector`."""
        return [choice.label for choice in self.detectors] or [NO_DETECTOR]


@dataclass(frozen=True)
class Task:
    arm: Arm
    seeds: range
    #: For each seed: its world, and that world's number in the scenario.
    worlds: list[World]
    world_numbers: list[int]

    def part(self, start: int, stop: int) -> "Task":
        runs = slice(start, stop)
        return Task(self.arm, self.seeds[runs], self.worlds[runs], self.world_numbers[runs])


def plan(experiment: Experiment) -> list[Task]:
    """All the runs of each arm, in the order of the tables."""
    tasks = []
    for arm, worlds in _arms(experiment):
        numbers = [run % len(worlds) for run in range(experiment.runs)]
        seeds = range(arm.first_seed, arm.first_seed + experiment.runs)
        tasks.append(Task(arm, seeds, [worlds[number] for number in numbers], numbers))
    return tasks


def split(whole: Task, missing: list[list[bool]]) -> Iterator[Task]:
    """Tasks for a worker each, that do what is `missing[run][detector]`."""
    size, stop = _runs_at_once(whole.arm, sum(map(any, missing))), 0
    for wanted, runs in groupby(missing):
        start, stop = stop, stop + len([*runs])
        detectors = [each for each, want in zip(whole.arm.detectors, wanted, strict=False) if want]
        narrowed = replace(whole, arm=replace(whole.arm, detectors=detectors))
        for first in range(start, stop, size) if any(wanted) else ():
            yield narrowed.part(first, min(first + size, stop))


def _runs_at_once(arm: Arm, runs: int) -> int:
    if not arm.compiled:
        return 1
    # The runs of a compiled task share one detector and reaction, so those cannot take their seeds.
    parts = arm.reaction.reaction(0), *(choice.detector(0) for choice in arm.detectors)
    if any("seed" in inspect.signature(type(part)).parameters for part in parts if part):
        return 1
    return min(max(runs // _SHARES, _FEWEST_RUNS), _MOST_RUNS)


def _arms(experiment: Experiment) -> Iterator[tuple[Arm, list[World]]]:
    phases = [False, True] if experiment.budgets else [False]
    for calibration, scenario, agent, reaction in product(
        phases, experiment.scenarios, experiment.agents, experiment.reactions
    ):
        worlds = scenario.calibration_worlds if calibration else scenario.worlds
        worlds = [seen_by(agent, world) for world in worlds]
        for detectors, compiled in _groups(experiment.detectors, scenario, agent, reaction):
            arm = Arm(
                scenario=scenario.name,
                lengths=scenario.lengths,
                max_episode_steps=scenario.max_episode_steps,
                agent=agent,
                detectors=detectors,
                reaction=reaction,
                compiled=compiled,
                control=experiment.control and not calibration and has_control(worlds[0]),
                calibration=calibration,
                # Calibration takes seeds that the scored runs never reach, however they grow.
                first_seed=experiment.seed + calibration * MAX_RUNS,
            )
            yield arm, worlds


def _groups(
    detectors: list[Choice], scenario: Scenario, agent: Choice, reaction: Choice
) -> list[tuple[list[Choice], bool]]:
    """Detectors that can share runs, and whether those runs can be compiled."""
    maze = seen_by(agent, scenario.worlds[0])
    ours = isinstance(maze, Settings) and agent.name not in SB3_AGENTS
    learner = agent.agent(spaces_of(maze), 0) if ours else None

    def compiles(*group: Choice) -> bool:
        if not isinstance(maze, Settings):
            return False
        watchers = [choice.detector(0) for choice in group]
        return not why_not_compiled(maze, learner, watchers, reaction.reaction(0))

    if not detectors:
        return [([], compiles())]
    fast = [compiles(choice) for choice in detectors]
    if reaction.name != NO_REACTION:  # each detector then steers a run of its own
        return [([choice], compiled) for choice, compiled in zip(detectors, fast, strict=True)]
    return [
        (
            [choice for choice, each in zip(detectors, fast, strict=True) if each == compiled],
            compiled,
        )
        for compiled in dict.fromkeys(fast)
    ]
