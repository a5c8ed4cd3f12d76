"""Counts what follows each observation and action, and bets against its staying so.

A *context* is an observation and an action. Its *outcome* is the next observation, the reward's
sign and binary exponent, and whether the episode terminated; the two make a *transition*. An
episode's first observation is the outcome of a context of its own. Each is a *tick*.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, read_in_place, rule
from gym_switchmaze.runtime.rng import INCREMENT, MASK, scramble
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.budget import ECHO_STEPS
from switchmaze_detectors.discrete import bags
from switchmaze_detectors.discrete.bags import bet_on_outcome, bet_on_reward
from switchmaze_detectors.discrete.flukes import Flukes
from switchmaze_detectors.discrete.novelty import Novelty
from switchmaze_detectors.discrete.sums import RECORD_TICKS, TOLL, USUAL_TICKS, Sums
from switchmaze_detectors.stats.tally import FULL, Tally

START = INCREMENT  # the context of an episode's first observation
#: The bets. Those on rewards come in pairs, for a rise and a fall.
FLAT, SHARP, QUICK, SLOW, PAY, _, TRANSITION_PAY, _, NOVELTY, STRANGENESS, BETS = range(11)

#: What is staked on an outcome being new.
NOVELTY_STAKE = 0.01
#: The way in counts half if this share of its transitions are new, and less if more are.
SPARSE_SHARE = 0.08
#: The limit of a bet on odds or rewards is this many times its record, in logarithms.
MARGIN = 2.0
#: A transition's occurrences within this many ticks are one visit.
VISIT_TICKS = bags.SLOW_MEMORY
#: The weight, against strangeness, of a repeat, and of a visit's worth of other occurrences.
FAMILIARITY = 2.0
#: What strangeness loses each tick; its factor on a return within a visit, on its usual level and
#: on its record; and its worth in nats.
STRANGE_SLACK, STRANGE_GAIN, STRANGE_NATS = 0.28, 1.3, 2.4

#: An explanation draws on this many of the latest ticks.
RECENT_TICKS = 2048

_ROW = {"last": np.int32, **bags.ROW, **bags.REWARDS, "obs": np.int64, "action": np.int64}
#: `repeats` counts when it was its context's outcome twice in a row. `visited` is the tick at which
#: its latest visit began, and `impression` its strangeness then. `context` is its row's tag.
_ENTRY = {
    "repeats": np.int32,
    "visited": np.int32,
    "impression": np.float32,
    **bags.ENTRY,
    "context": np.int32,
    **bags.REWARDS,
    "next_obs": np.int64,
}


@rule
class Trails(NamedTuple):
    """What is kept for each copy of the env."""

    way_in: PerLane  # the context of the latest step that changed the observation
    started: PerLane  # whether its episode has had a step

    @classmethod
    def allocate(cls, lanes: int) -> "Trails":
        return cls(np.zeros(lanes, np.int64), np.zeros(lanes, bool))


@rule
class Verdict(NamedTuple):
    """What a tick has shown."""

    age: int  # of the change, or 0 for no alarm
    sure: bool  # enough to forget the model
    bet: int


@read_in_place
@rule
class Model(NamedTuple):
    sparse_share: float
    contexts: Tally
    transitions: Tally
    # The same, told apart by the way in, since states may look alike.
    deep_contexts: Tally
    deep_transitions: Tally
    ticks: PerLane
    age: PerLane  # ticks since learning began
    sparsity: PerLane
    usual_strangeness: PerLane
    alarmed: PerLane  # the time of the latest alarm
    quiet_until: PerLane
    forgetting: PerLane  # before the next step, so that an alarm can first be explained
    recent: PerLane  # [lane, tick as a ring] = time, the transition's tag, reward
    novelty: Novelty
    flukes: Flukes
    sums: Sums
    trails: Trails

    @classmethod
    def allocate(cls, lanes: int, capacity: int, rarity: float) -> "Model":
        weights, tolls, margins = np.ones(BETS), np.full(BETS, TOLL), np.full(BETS, MARGIN)
        weights[NOVELTY], tolls[STRANGENESS] = 1 / NOVELTY_STAKE, 0
        margins[NOVELTY], margins[STRANGENESS] = 0, STRANGE_GAIN
        ticks, age, alarmed, quiet_until = np.zeros((4, lanes), np.int64)
        return cls(
            SPARSE_SHARE,
            contexts=Tally.allocate(lanes, capacity, **_ROW),
            transitions=Tally.allocate(lanes, capacity, **_ENTRY),
            deep_contexts=Tally.allocate(lanes, capacity, **bags.ROW),
            deep_transitions=Tally.allocate(lanes, capacity, **bags.ENTRY),
            ticks=ticks,
            age=age,
            sparsity=np.ones(lanes),
            usual_strangeness=np.zeros(lanes),
            alarmed=alarmed,
            quiet_until=quiet_until,
            forgetting=np.zeros(lanes, bool),
            recent=np.zeros((lanes, RECENT_TICKS, 3)),
            novelty=Novelty.allocate(lanes),
            flukes=Flukes.allocate(lanes),
            sums=Sums.allocate(lanes, rarity, weights, tolls, margins),
            trails=Trails.allocate(lanes),
        )

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            self.trails.started[lane] = steps.episode_length(lane) > 1
            if self.forgetting[lane]:
                self.restart(lane)
            verdict = self.step(lane, self.trails, steps, lane)
            if verdict.age:
                steps.raise_alarm(lane, verdict.age)
            self.forgetting[lane] = verdict.sure

    def step(self, lane: int, trails: Trails, steps: Steps, copy: int) -> Verdict:
        """Add the step of one `copy` to a lane's model."""
        obs, time, reward = steps.obs[copy], steps.time[copy], steps.reward[copy]
        verdict = Verdict(0, False, 0)
        for part in range(int(trails.started[copy]), 2):  # one call, so that it is compiled once
            context, transition = START, scramble(START + obs)
            if part:
                context, transition = keys_of(steps, copy)
            way_in = trails.way_in[copy] = trails.way_in[copy] * part
            row = self.contexts.record_of(lane, context)
            entry = self.transitions.record_of(lane, transition)
            row.obs, row.action, entry.context = obs, steps.action[copy], row.tag
            entry.next_obs = steps.next_obs[copy] if part else obs
            latest = self.recent[lane, self.ticks[lane] % RECENT_TICKS]
            latest[0], latest[1], latest[2] = time, entry.tag, reward * part
            reached = self.tick(
                lane, row, entry, (way_in, context, transition), reward * part, time
            )
            if reached and not verdict.sure:
                judged = self.judge(lane, time)
                verdict = Verdict(max(verdict.age, judged.age), judged.sure, judged.bet)
                if verdict.sure and entry.times == 1:
                    self.flukes.suspect(lane, context, transition)
        if steps.next_obs[copy] != obs:
            trails.way_in[copy] = scramble(context)
        trails.started[copy] = not (steps.terminated[copy] or steps.truncated[copy])
        return verdict

    def tick(
        self, lane: int, row: Any, entry: Any, keys: tuple[int, int, int], reward: float, time: int
    ) -> bool:
        """Returns whether any sum is at its bar."""
        way_in, context, transition = keys
        deep_row = self.deep_contexts.record_of(lane, (context + way_in) & MASK)
        deep_entry = self.deep_transitions.record_of(lane, (transition + way_in) & MASK)
        self.ticks[lane] += 1
        self.age[lane] += 1
        age, bets = self.age[lane], self.sums.rows[lane].bets
        fading = 1 / min(age / 4 + 1, USUAL_TICKS)
        self.bet_on_odds(lane, row, entry, deep_row, deep_entry)
        bets[PAY], bets[PAY + 1] = bet_on_reward(row, reward)
        bets[TRANSITION_PAY], bets[TRANSITION_PAY + 1] = bet_on_reward(entry, reward)
        self.flukes.judge(lane, context, transition, row.times)
        bets[NOVELTY] = self.bet_on_novelty(lane, row, entry, deep_row.times)
        bets[STRANGENESS] = self.bet_on_strangeness(lane, strangeness_of(row, entry, age), fading)
        entry.repeats += row.last == entry.tag
        row.last = entry.tag
        row.times, entry.times = row.times + 1, entry.times + 1
        deep_row.times, deep_entry.times = deep_row.times + 1, deep_entry.times + 1
        reached = self.sums.add(lane, time, fading)
        self.sums.renew_bars(lane, age, self.ticks[lane])
        if age == FULL // 2:  # after a billion ticks, start again before counts overflow
            self.restart(lane)
        return reached

    def bet_on_odds(self, lane: int, row: Any, entry: Any, deep_row: Any, deep_entry: Any) -> None:
        """Where the ways in are well known, a bet wins or loses only what both views agree on."""
        memory = min(self.ticks[lane] / 2 + 1, RECORD_TICKS)
        self.sparsity[lane] += ((not deep_entry.times) - self.sparsity[lane]) / memory
        plain, deep = bet_on_outcome(row, entry), bet_on_outcome(deep_row, deep_entry)
        bets = self.sums.rows[lane].bets
        for bet in range(PAY):
            bets[bet] = 1.0
        if row.flatness:
            trust = self.sparse_share**2 / (self.sparse_share**2 + self.sparsity[lane] ** 2)
            for bet in range(PAY):
                agreed = max(min(plain[bet], deep[bet]), min(max(plain[bet], deep[bet]), 1.0))
                bets[bet] = plain[bet] * agreed / ((1 - trust) * agreed + trust * plain[bet])
            if not entry.times:  # new outcomes must not drain the sum that is to find their repeats
                bets[QUICK] = 1.0

    def bet_on_novelty(self, lane: int, row: Any, entry: Any, deep_tries: int) -> float:
        inherited = row.times + 1 - row.held  # from a checkpoint that knew no ways in
        tries = int(math.sqrt(float(row.times) * (deep_tries + inherited)))
        odds = self.novelty.see(lane, tries, not entry.times, self.age[lane]) if tries else 0.0
        if odds:
            # Twice, to leave room in the budget for the first fluke, which nothing foretells.
            odds = 1 / (1 / odds + 2 * self.flukes.proven[lane] / self.ticks[lane])
        bet = 1 + NOVELTY_STAKE * (odds - 1)
        if row.last == entry.tag and 0 < entry.repeats == entry.times - 1 and row.flatness:
            # It has come ever since, which means most where few outcomes have been new.
            doubts = self.novelty.doubts[lane]
            rarity = 2 / (entry.repeats + (self.novelty.total(lane) + doubts) ** 2)
            bet *= 1 + max((self.sums.rows[lane].bets[QUICK] - 1) / (1 + doubts), rarity)
        return bet

    def bet_on_strangeness(self, lane: int, strangeness: float, fading: float) -> float:
        self.usual_strangeness[lane] += fading * (strangeness - self.usual_strangeness[lane])
        excess = strangeness - STRANGE_SLACK - STRANGE_GAIN * self.usual_strangeness[lane]
        at_rest = excess < 0 and self.sums.level[lane, STRANGENESS] <= 1
        return 1.0 if at_rest else math.exp(STRANGE_NATS * excess)

    def judge(self, lane: int, time: int) -> Verdict:
        """Evidence that began before the latest alarm has been reported."""
        sums, verdict = self.sums, Verdict(0, False, 0)
        # Everything is strange at first, and without noise a look-alike state is stranger still.
        early = self.age[lane] < USUAL_TICKS // 2 or self.novelty.total(lane) < VISIT_TICKS
        for bet in range(STRANGENESS if early else BETS):
            if sums.level[lane, bet] >= sums.bar[lane, bet] and not verdict.sure:
                onset, age = int(sums.onset[lane, bet]), verdict.age
                if onset > self.alarmed[lane] and time >= self.quiet_until[lane]:
                    self.alarmed[lane], age = time, time - onset + 1
                verdict = Verdict(age, sums.is_sure(lane, bet), bet)
        if verdict.sure:
            sums.note_record(lane, verdict.bet, sums.level[lane, verdict.bet], self.ticks[lane])
            self.quiet_until[lane] = time + ECHO_STEPS
        return verdict

    def restart(self, lane: int) -> None:
        """Forget the counts, so that even a return to an earlier world is a change."""
        self.age[lane], self.forgetting[lane] = 0, False
        self.contexts.restart(lane)
        self.transitions.restart(lane)
        self.deep_contexts.restart(lane)
        self.deep_transitions.restart(lane)
        self.novelty.restart(lane)
        self.sums.clear(lane)


@rule
def keys_of(steps: Steps, lane: int) -> tuple[int, int]:
    """The keys of a lane's context and transition."""
    context = scramble(steps.obs[lane] + steps.action[lane] * INCREMENT)
    # Adding zero turns -0.0 into 0.0.
    magnitude = np.float64(steps.reward[lane] + 0.0).view(np.int64) >> 52
    ending = 2 * magnitude + steps.terminated[lane]
    if context == 0 and ending == 1:  # those would be the keys of first observations
        ending = -1
    return context, scramble(context + steps.next_obs[lane] + ending * INCREMENT)


@rule
def strangeness_of(row: Any, entry: Any, age: int) -> float:
    """Near 1 for what has so far looked like noise: rare, and never twice in a row."""
    if entry.times and age - entry.visited < VISIT_TICKS:
        return STRANGE_GAIN * np.float64(entry.impression)  # the counts now include this visit
    tries, count = float(row.times), float(min(entry.times, row.times))
    familiarity = 1 + FAMILIARITY * (count / VISIT_TICKS + entry.repeats)
    rarity = (tries + 0.5) * (tries + 1 - count) / ((tries + FAMILIARITY) * (tries + 1))
    entry.visited, entry.impression = age, rarity / familiarity
    return rarity / familiarity
