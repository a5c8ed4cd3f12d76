"""The step rule: moves, noise, rewards, the clock and switches, for any number of lanes.

The single env interprets it; the vector envs and the compiled training loop compile it. A *site*
is a cell of a particular layout: `slot * cells + cell`, with a slot for each phase held.
A *symbol* is an observation as one integer: a view code, a cell, or a site for the whole grid.
"""

from typing import NamedTuple

from gym_switchmaze.engine.events import MET, SWITCH, Log
from gym_switchmaze.engine.phases import Odds, Phases, odds_in
from gym_switchmaze.engine.timetable import NEVER, Timetable
from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.rng import uniform

NONE = -1
#: In `exits`, beside a bit for each action: the goal is elsewhere and can be reached from here.
SAFE_BIT = 4


@rule
class World(NamedTuple):
    cells: int
    strides: Array  # the change of cell for each action
    exits: Array  # by site: a bit for each action that is not blocked, and SAFE_BIT
    symbols: Array  # by site
    starts: Array  # by slot, as sites
    goals: Array
    odds: Odds  # unless it is phased
    phased: bool
    noisy: bool  # whether any phase has sensor noise
    viewed: bool  # whether symbols are views, which that noise flips
    phases: Phases
    timetable: Timetable
    log: Log
    first_slot: PerLane  # a lane's phases fill `phase_count` slots from here
    phase_count: PerLane
    phase: PerLane
    previous_phase: PerLane
    site: PerLane
    goal: PerLane
    ghost: PerLane  # where the last phase would have the agent, until that shows; else NONE
    requested: PerLane  # the phase of a manual switch, or NONE
    alert: PerLane  # the clock value from which a step must look for a switch or move a ramp
    steps: PerLane
    episodes: PerLane
    episode_start: PerLane  # `steps` at the last reset
    noise: PerLane  # random streams

    def rewind(self, lane: int) -> None:
        """Go back to the schedule's start. Seed the streams first, and `reset` afterwards."""
        self.timetable.rewind(lane)
        self.phase[lane] = self.timetable.passed[lane] % self.phase_count[lane]
        if self.phased:  # it may resume on a ramp from the phase before
            count = self.phase_count[lane]
            self.phases.approach(lane, (self.phase[lane] + count - 1) % count, 1.0)
            self.phases.leave(lane)
            self.phases.approach(lane, self.phase[lane], self.timetable.ramp_share(lane))
        self.steps[lane] = self.episodes[lane] = self.episode_start[lane] = 0
        self.ghost[lane] = self.requested[lane] = self.previous_phase[lane] = NONE
        self.log.used[lane] = 0

    def reset(self, lane: int) -> tuple[int, bool]:
        """Begin an episode. Returns the symbol observed, and whether the maze switched."""
        if self.steps[lane] > self.episode_start[lane]:
            self.episodes[lane] += 1
            self.episode_start[lane] = self.steps[lane]
            if not (self.timetable.on_steps or self.timetable.shared):
                self.timetable.clock[lane] += 1
        self.site[lane] = self.starts[self.first_slot[lane] + self.phase[lane]]
        if self.ghost[lane] != NONE:
            self.ghost[lane] = self.starts[self.ghost[lane] // self.cells]
        switched = self.switch_if_due(lane, True)
        return self.observe(lane, self.site[lane], self.odds_of(lane).sensor_noise), switched

    def odds_of(self, lane: int) -> Odds:
        return odds_in(self.phases.now[lane]) if self.phased else self.odds

    def draw(self, lane: int) -> float:
        return uniform(self.noise, lane)

    def is_calm(self, lanes: int) -> bool:
        """Whether the next step of the first `lanes` involves no phases, switch or ghost."""
        eventful = self.phased
        for lane in range(lanes):
            eventful |= (self.timetable.clock[lane] >= self.alert[lane]) | (
                self.ghost[lane] != NONE
            )
        return not eventful

    def step(self, lane: int, action: int, calm: bool) -> tuple[int, float, bool, bool]:
        """Returns the symbol observed, the reward, whether at the goal, and whether it switched.

        A compiled loop that passes a constant `calm`, after `is_calm`, sheds the rare branches.
        """
        timetable = self.timetable
        switched = False
        if not calm and timetable.clock[lane] >= self.alert[lane]:
            switched = self.switch_if_due(lane, False)
        timetable.clock[lane] += timetable.step_tick
        self.steps[lane] += 1
        odds, move = self.odds, action
        if not calm and self.phased:
            odds, move = self.odds_of(lane), self.phases.moves[self.phase[lane]][action]
        if odds.slip:
            draw = self.draw(lane)
            if draw < odds.slip:
                action, move = NONE, min(int(draw / odds.slip * 4), 3)
        origin = self.site[lane]
        site, reward, at_goal = self.move(origin, move, self.goal[lane], odds)
        self.site[lane] = site
        if not calm and self.ghost[lane] != NONE:
            self.follow_ghost(lane, action, move, origin, reward, at_goal)
        if odds.sensor_noise:
            return self.observe(lane, site, odds.sensor_noise), reward, at_goal, switched
        return self.symbols[site], reward, at_goal, switched

    def move(self, origin: int, move: int, goal: int, odds: Odds) -> tuple[int, float, bool]:
        moved = self.exits[origin] >> move & 1
        site = origin + moved * self.strides[move]
        at_goal = site == goal
        extra = odds.goal_reward if at_goal else 0.0 if moved else odds.bump_reward
        return site, odds.step_reward + extra, at_goal

    def observe(self, lane: int, site: int, chance: float) -> int:
        flips = 0
        if chance:
            draw, keep = self.draw(lane), 1.0 - chance
            clear = keep * keep
            clear *= clear
            if self.viewed and draw >= clear * clear:
                width = 1.0  # one draw decides all 8 cells, each by splitting what is left of it
                for _ in range(8):
                    kept = width * keep
                    if draw >= kept:
                        draw, width, flips = draw - kept, width * chance, 2 * flips + 1
                    else:
                        width, flips = kept, 2 * flips
        return self.symbols[site] ^ flips

    def switch_if_due(self, lane: int, at_reset: bool) -> bool:
        """Make the switch that was requested or has come due, unless it would strand the agent."""
        timetable = self.timetable
        origin = self.site[lane]
        switched = False
        if self.requested[lane] != NONE and self.enter(lane, self.requested[lane], at_reset):
            self.requested[lane] = NONE
            timetable.began[lane] = timetable.clock[lane]
            switched = True
        # A shared clock can pass several switches at once; a lane's own takes them one by one.
        while (
            (at_reset or timetable.on_steps)
            and timetable.clock[lane] >= timetable.due[lane]
            and (timetable.shared or not switched)
            and self.enter(lane, (self.phase[lane] + 1) % self.phase_count[lane], at_reset)
        ):
            timetable.pass_switch(lane)
            switched = True
        if switched:
            previous = self.previous_phase[lane] = origin // self.cells - self.first_slot[lane]
            self.ghost[lane] = origin
            if self.phased:
                self.phases.leave(lane)
                if self.phases.odds_kinds[previous] != self.phases.odds_kinds[self.phase[lane]]:
                    self.ghost[lane] = NONE
            self.log.add(lane, SWITCH, self.steps[lane], self.phase[lane], self.episodes[lane])
        self.goal[lane] = self.goals[self.first_slot[lane] + self.phase[lane]]
        if self.requested[lane] == NONE:
            self.alert[lane] = timetable.due[lane] if timetable.on_steps else NEVER
        if self.phased:
            self.phases.approach(lane, self.phase[lane], timetable.ramp_share(lane))
            if timetable.ramp_share(lane) < 1:
                self.alert[lane] = 0
        return switched

    def enter(self, lane: int, phase: int, at_reset: bool) -> bool:
        slot = self.first_slot[lane] + phase
        site = self.starts[slot] if at_reset else slot * self.cells + self.site[lane] % self.cells
        if not self.exits[site] >> SAFE_BIT & 1:
            return False
        self.phase[lane] = phase
        self.site[lane] = site
        return True

    def follow_ghost(
        self, lane: int, action: int, move: int, origin: int, reward: float, at_goal: bool
    ) -> None:
        """Repeat a move in the last phase. The first different outcome is the switch's floor.

        `action` is NONE if the move was a slip.
        """
        ghost, odds = self.ghost[lane], self.odds
        if self.phased:
            odds = odds_in(self.phases.before[lane])
            if action != NONE:
                move = self.phases.moves[self.previous_phase[lane]][action]
        goal = self.goals[ghost // self.cells]
        site, old_reward, old_at_goal = self.move(ghost, move, goal, odds)
        first_move = self.steps[lane] == self.episode_start[lane] + 1
        if (
            self.symbols[site] != self.symbols[self.site[lane]]
            or old_reward != reward
            or old_at_goal != at_goal
            or (first_move and self.symbols[ghost] != self.symbols[origin])
        ):
            self.log.add(lane, MET, self.steps[lane], 0, 0)
            site = NONE
        self.ghost[lane] = site

    def request(self, lane: int, phase: int) -> None:
        """Ask for a manual switch at the next step or reset."""
        self.requested[lane] = phase
        self.alert[lane] = 0
