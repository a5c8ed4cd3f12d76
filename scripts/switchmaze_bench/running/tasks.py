"""Splits an experiment into tasks. The split never depends on the workers, so any can resume it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from gym_switchmaze import Settings
from switchmaze_agents.training.compiled_loop import why_not_compiled
from switchmaze_bench.spec.experiment import Experiment, seen_by
from switchmaze_bench.spec.parts import NO_REACTION, SB3_AGENTS, Choice
from switchmaze_bench.spec.scenario_tables import Scenario
from switchmaze_bench.spec.schema import Lengths
from switchmaze_bench.spec.worlds import World, has_control, spaces_of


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


@dataclass(frozen=True)
class Task:
    arm: Arm
    seeds: range
    #: For each seed: its world, and that world's number in the scenario.
    worlds: list[World]
    world_numbers: list[int]


def plan(experiment: Experiment) -> list[Task]:
    tasks = []
    for arm, worlds in _arms(experiment):
        # A compiled task fills its lanes several times over; a plain run is a task of its own.
        size = min(max(experiment.runs // 16, 50), 200) if arm.compiled else 1
        for first in range(0, experiment.runs, size):
            runs = range(first, min(first + size, experiment.runs))
            numbers = [run % len(worlds) for run in runs]
            seeds = range(arm.first_seed + runs.start, arm.first_seed + runs.stop)
            tasks.append(Task(arm, seeds, [worlds[number] for number in numbers], numbers))
    return tasks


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
                # Calibration takes the seeds after the scored ones.
                first_seed=experiment.seed + calibration * experiment.runs,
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
