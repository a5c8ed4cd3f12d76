"""A *sprint*: the compiled loop on one run, for as long as nothing happens that Python must see."""

from typing import NamedTuple

from gym_switchmaze.engine.world import NONE, World
from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.training.loop_rule import ACT, LEARN, Loop

# The columns of `Sprint.clocks`.
TIME, EPISODE_START = range(2)


@rule
def may_switch(world: World, resetting: bool) -> bool:
    """Whether the next step, or the reset before it, might bring a switch."""
    timetable = world.timetable
    ticks = 1 if resetting and not timetable.on_steps else 0
    return world.requested[0] != NONE or timetable.clock[0] + ticks >= timetable.due[0]


@rule
class Views(NamedTuple):
    """The views in the order first met, from which detectors learn to name them."""

    seen: Array  # by view
    firsts: Array
    used: Array  # [0]

    def note(self, steps: Steps) -> None:
        for view in steps.obs[0], steps.next_obs[0]:
            if not self.seen[view]:
                self.seen[view], self.firsts[self.used[0]] = True, view
                self.used[0] += 1


@rule
class Sprint(NamedTuple):
    loop: Loop
    views: Views
    clocks: Array  # [part]: each has its own, as it may have been used elsewhere. The reaction last
    last_step: Array  # [0]
    last_episode: Array  # [0]
    over: Array  # [0]

    def run(self, world: World, steps: Steps) -> None:
        """Take `loop.rounds` steps, or be `over` once the detectors have seen an eventful one."""
        loop, reaction = self.loop, len(self.clocks) - 1
        for _ in range(loop.rounds[0]):
            logged = world.log.used[0]
            loop.call(ACT)
            loop.step_world(world, steps, False)
            ended = steps.ended_count[0] > 0
            if world.viewed:
                self.views.note(steps)
            self.tick(0, reaction)
            loop.call(LEARN)
            loop.detect(world, steps)
            if ended:
                self.restart(0, reaction)
            if (
                world.log.used[0] > min(logged, loop.log_limit)
                or world.steps[0] == self.last_step[0]
                or (ended and world.episodes[0] == self.last_episode[0])
                or may_switch(world, ended)
            ):
                self.over[0] = True
                return
            self.tick(reaction, reaction + 1)
            loop.finish_round(world, steps)
            if ended:
                self.restart(reaction, reaction + 1)

    def tick(self, first: int, stop: int) -> None:
        for part in range(first, stop):
            self.clocks[part, TIME] += 1

    def restart(self, first: int, stop: int) -> None:
        for part in range(first, stop):
            self.clocks[part, EPISODE_START] = self.clocks[part, TIME]
