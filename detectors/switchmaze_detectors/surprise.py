"""`surprise`: learns what follows each observation and action, and alarms when that stops holding.

A *context* is an observation and an action. Its *outcome* is the next observation, the reward's
sign and binary exponent, and whether the episode terminated; the two make a *transition*. An
episode's first observation is the outcome of a context of its own. Three sums gather evidence:

- `contradiction`, in nats: a well-tried context gives a new outcome. In a clean world one step of
  this is enough.
- `persistence`, in nats: a rare outcome keeps coming. It is a *takeover* if it is new and has come
  every time since, and a *habit* if it comes episode after episode, among noise or look-alikes.
- `strangeness`: transitions that so far looked like noise, being rare and never twice in a row,
  come thick and fast. Noise does that too at times, so the limit comes from the sum's own peaks.

The constants were fitted on the development mazes, over several agents and levels of noise.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, Scratch, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import INCREMENT, scramble
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.budget import BudgetDetector, Siren
from switchmaze_detectors.stats.cusum import Cusum
from switchmaze_detectors.stats.flukes import Flukes
from switchmaze_detectors.stats.lookalikes import RUNS, Lookalikes
from switchmaze_detectors.stats.novelty import Novelty, starts_tier
from switchmaze_detectors.stats.peaks import SURE_STEPS, Peaks
from switchmaze_detectors.stats.takeovers import Takeovers
from switchmaze_detectors.stats.tally import FULL, Tally, tag_of

MAX_CAPACITY = 2**24
START = INCREMENT  # the context of an episode's first observation
#: A context's *row* counts its tries, and has the tag of its latest transition.
ROW_FIELDS = ("last",)
#: A transition's *entry* counts it, and how often it was its context's outcome twice in a row. It
#: also has the time at which its latest visit began, and its strangeness then, out of FULL. From
#: its latest occurrence it has the time, its context's count of other outcomes, and its habit.
ENTRY_FIELDS = ("repeats", "visited", "impression", "seen", "others", "habit")

#: A transition's occurrences within this many steps are one visit.
VISIT_STEPS = 32
#: Noise repeats itself less often than once in this many times.
NOISE_REPEATS_ONE_IN = 7
#: A transition with this many repeats, more often than noise has them, is no evidence at all.
ROUTINE_REPEATS = 8

COUNT_WEIGHT, REPEAT_WEIGHT = 0.11, 1.3  # how fast each makes a transition familiar
HALF_TRIED = 3.3  # strangeness counts half in a context with this many tries
NOISE_TRIES = 1.5  # added where outcomes vary: noise has by now shown most contexts
RECURRENCE_WEIGHT = 2.7  # within a visit, against the first occurrence
BLOCK_STEPS = 650

ORDINARY_NATS = 4.8  # a novelty is a contradiction by as much as its surprise passes this
LOOKALIKE_NATS = 3.0  # the most from a transition known from before the last wipe
#: An untried context is evidence only just after a clear contradiction, and not early on.
SEQUEL_NATS, SEQUEL_STEPS, PREQUEL_NATS = 0.6, 10, 2.5
EXPLORING_STEPS = 4000
ERA_TRIES = 50  # an outcome that held this long, and was then gone as long, is new again
RECURRENCE_ODDS = 1.8, 60.0  # the least and most that count, against an outcome coming again
PERSISTENCE_WEIGHT = 0.5  # a drifting policy also makes outcomes recur
MISS_NATS = 1.0  # what a habit loses each time that its context gives another outcome
HABIT_MISSES = 8  # a habit starts with two occurrences that have fewer misses between them
HABIT_UNITS = 1024  # to a nat
NEW_EPISODE_WEIGHT = 3.0  # of a takeover's evidence, against a new visit in the same episode
#: Below this ambiguity look-alikes are so rare that every repeat counts, even within a visit.
PURE_AMBIGUITY, PURITY_WEIGHT = 0.05, 1.3
MOST_AMBIGUITY = 0.38  # beyond this, look-alike states take over from each other all the time
CONTRADICTION_SHARE = 0.3  # how far contradiction can lower the other sums' limits
SETTLING_STEPS = 1500  # after an alarm the agent explores, so limits start high


class Keys(NamedTuple):
    """Scratch space for one `update`."""

    context: Scratch  # by lane
    transition: Scratch
    row: Scratch  # the keys' homes
    entry: Scratch
    waiting: Scratch  # the lanes with more to do, first
    done: Scratch  # whether the step needed only counting

    @classmethod
    def allocate(cls, lanes: int) -> "Keys":
        kinds = np.int64, np.int64, np.uint32, np.uint32, np.uint32, bool
        return cls(*(np.zeros(lanes, kind) for kind in kinds))


@rule
class SurpriseState(NamedTuple):
    contradiction_limit: float
    contradiction_sure: float
    contexts: Tally
    transitions: Tally
    restarted: PerLane  # the time at which learning began
    previous: PerLane  # the key of the last step's transition
    novelty: Novelty
    flukes: Flukes
    lookalikes: Lookalikes
    contradiction: Cusum
    takeovers: Takeovers
    strangeness: Cusum
    peaks: Peaks
    siren: Siren
    keys: Keys

    def update(self, steps: Steps) -> None:
        # In passes: the first two vectorise, and the third has no branch to mispredict.
        keys = self.keys
        for lane in range(steps.active[0]):
            context = scramble(steps.obs[lane] + steps.action[lane] * INCREMENT)
            # Adding zero turns -0.0 into 0.0.
            magnitude = np.float64(steps.reward[lane] + 0.0).view(np.int64) >> 52
            ending = 2 * magnitude + steps.terminated[lane]
            keys.context[lane] = context
            keys.transition[lane] = scramble(context + steps.next_obs[lane] + ending * INCREMENT)
        for lane in range(steps.active[0]):
            keys.row[lane] = self.contexts.home_of(lane, keys.context[lane])
            keys.entry[lane] = self.transitions.home_of(lane, keys.transition[lane])
        waiting = 0
        for lane in range(steps.active[0]):
            done = keys.done[lane] = self.count_if_routine(lane)
            keys.waiting[np.uint32(waiting)] = lane
            waiting += (not done) | (steps.episode_length(lane) == 1)
        for index in range(waiting):
            lane = int(keys.waiting[index])
            if not keys.done[lane]:
                self.see(steps, lane, keys.context[lane], keys.transition[lane])
            if steps.episode_length(lane) == 1:
                self.lookalikes.episodes[lane] += 1
                self.see(steps, lane, START, scramble(START + steps.obs[lane]))
        for lane in range(steps.active[0]):
            self.previous[lane] = keys.transition[lane]

    def count_if_routine(self, lane: int) -> bool:
        """Count the step, if that is all `see` would do and its keys are in their home slots."""
        context, transition = self.keys.context[lane], self.keys.transition[lane]
        row = self.contexts.records[self.keys.row[lane]]
        entry = self.transitions.records[self.keys.entry[lane]]
        done = (
            (row.tag == tag_of(context))
            & (entry.tag == tag_of(transition))
            & is_routine(entry)
            & (not ends_absence(row, entry))
            & (not starts_tier(row.times))
        )
        count_step(row, entry, done)
        return done

    def see(self, steps: Steps, lane: int, context: int, transition: int) -> None:
        """Count a transition, after weighing it unless it is routine."""
        row = self.contexts.record_of(lane, context)
        entry = self.transitions.record_of(lane, transition)
        if starts_tier(row.times):
            self.novelty.count_tries(lane, row.times)
            if row.times > FULL // 2:  # after a billion tries, start again before counts overflow
                self.relearn(steps, lane)
                return
        if ends_absence(row, entry) and min(entry.times, row.times - entry.times) >= ERA_TRIES:
            # A change slipped by, and now it is undone.
            entry.times = entry.repeats = entry.habit = 0
        if not is_routine(entry):
            self.flukes.judge(lane, context, transition, row.times)
            persistence, span = self.persistence(steps, lane, context, row, entry)
            self.weigh(steps, lane, row, entry)
            if self.decide(steps, lane, persistence, span):
                self.flukes.suspect(lane, context, transition)
                self.relearn(steps, lane)
                return
        count_step(row, entry, True)

    def persistence(
        self, steps: Steps, lane: int, context: int, row: Any, entry: Any
    ) -> tuple[float, int]:
        """The nats for an outcome having become usual, and over about how many steps they came."""
        age = steps.time[lane] - self.restarted[lane]
        gap, misses = (age - entry.seen) & FULL, row.times - entry.times - entry.others
        entry.seen, entry.others = age & FULL, row.times - entry.times
        habit = max(entry.habit / HABIT_UNITS - MISS_NATS * misses, 0.0)
        if not entry.times or (misses >= HABIT_MISSES and not habit):  # as with nearly all noise
            entry.habit = 0
            return 0.0, 0
        span = 1
        if gap >= steps.episode_length(lane):
            nats = recurrence_nats(self.tries_this_way(steps, lane, row) / (entry.times + 1))
            habit += nats
            span += int(gap * habit / nats) if nats else gap
        entry.habit = int(habit * HABIT_UNITS)
        nats = self.takeover_nats(steps, lane, row, entry, gap)
        if nats:
            self.takeovers.retract_ended(lane, self.contexts)
            nats, onset = self.takeovers.add(lane, context, entry.tag, age - gap, nats)
            if nats > habit:
                return nats, age - onset + 1
        return habit, span

    def takeover_nats(self, steps: Steps, lane: int, row: Any, entry: Any, gap: int) -> float:
        """The evidence if a context's newest outcome comes yet again, after `gap` steps."""
        if entry.repeats != entry.times - 1 or row.last != entry.tag or row.times == entry.times:
            return 0.0
        ambiguity = self.novelty.ambiguity(lane)
        if ambiguity >= MOST_AMBIGUITY or self.lookalikes.knows(lane, entry.tag):
            return 0.0
        nats = recurrence_nats(self.tries_this_way(steps, lane, row) / entry.times)
        if gap >= steps.episode_length(lane):
            nats *= NEW_EPISODE_WEIGHT
        elif (steps.time[lane] - self.restarted[lane] - entry.visited) & FULL < VISIT_STEPS:
            nats = 0.0
        if 0 < ambiguity < PURE_AMBIGUITY:
            nats += PURITY_WEIGHT * math.log(PURE_AMBIGUITY / ambiguity)
        return nats

    def tries_this_way(self, steps: Steps, lane: int, row: Any) -> int:
        """A context's tries, but at most the count of the transition that just led to it.

        The other tries may have been in a state that only looks the same.
        """
        if steps.episode_length(lane) == 1:
            return row.times
        way_in = self.transitions.peek(lane, self.previous[lane])
        return min(row.times, way_in.times) if way_in.tag == tag_of(self.previous[lane]) else 0

    def weigh(self, steps: Steps, lane: int, row: Any, entry: Any) -> None:
        """Add a transition's evidence to contradiction and strangeness."""
        age = steps.time[lane] - self.restarted[lane]
        tries, count, repeats = row.times, entry.times, entry.repeats
        if count and (age - entry.visited) & FULL < VISIT_STEPS:
            # The counts now include this visit, and would explain a change away.
            strangeness = entry.impression * (RECURRENCE_WEIGHT / FULL)
        else:
            familiarity = 1 + COUNT_WEIGHT * count + REPEAT_WEIGHT * repeats
            standing = tries + NOISE_TRIES * min(self.novelty.ambiguity(lane), 1.0)
            strangeness = standing / ((standing + HALF_TRIED) * familiarity)
            entry.impression = int(strangeness * FULL)
            entry.visited = age & FULL
            nats = self.nats_against(steps, lane, row, entry)
            if nats > 0:
                self.contradiction.add(lane, age, nats)
        if row.last == entry.tag and count:
            strangeness += max(1 - NOISE_REPEATS_ONE_IN * (repeats + 0.5) / count, 0.0)
        level = self.strangeness.add(lane, age, strangeness)
        # A block ends only between bursts.
        while age - self.peaks.opened[lane] >= BLOCK_STEPS and level == strangeness:
            self.peaks.close_block(lane, self.peaks.opened[lane] + BLOCK_STEPS)
        self.peaks.note(lane, level)

    def nats_against(self, steps: Steps, lane: int, row: Any, entry: Any) -> float:
        """How much the first step of a transition's visit contradicts the model, if above 0."""
        age = steps.time[lane] - self.restarted[lane]
        if not row.times:
            fresh = self.contradiction.ticks_rising(lane, age) <= SEQUEL_STEPS
            strong = self.contradiction.level[lane] >= PREQUEL_NATS
            return SEQUEL_NATS if fresh and strong and age > EXPLORING_STEPS else 0.0
        if not entry.times:
            # Twice, to leave room in the budget for the first fluke, which nothing foretells.
            flukes = 2 * self.flukes.proven[lane] / steps.time[lane]
            nats = -math.log(self.novelty.chance(lane, row.times, age) + flukes) - ORDINARY_NATS
            self.novelty.count_novelty(lane, row.times)
            return min(nats, LOOKALIKE_NATS) if self.lookalikes.knows(lane, entry.tag) else nats
        return 0.0

    def decide(self, steps: Steps, lane: int, persistence: float, span: int) -> bool:
        """Alarm if the evidence is enough. Returns whether it is enough to relearn as well."""
        age = steps.time[lane] - self.restarted[lane]
        contradiction = self.contradiction.level_at(lane, age)
        nats = joint(contradiction, PERSISTENCE_WEIGHT * persistence)
        strangeness = self.strangeness.level[lane]
        by_nats = nats / self.contradiction_limit
        by_strangeness = strangeness / self.peaks.limit[lane]
        if joint(by_nats, by_strangeness) <= 1:
            return False
        bar = 1.0
        if self.restarted[lane]:
            bar += (SETTLING_STEPS / age) ** 2
        if joint(by_nats, by_strangeness) > bar:
            if by_nats <= by_strangeness:
                span = self.strangeness.ticks_rising(lane, age)
            elif nats == contradiction:
                span = self.contradiction.ticks_rising(lane, age)
            self.siren.sound(steps, lane, min(span, age))
        return joint(nats / self.contradiction_sure, strangeness / self.peaks.sure[lane]) > bar

    def relearn(self, steps: Steps, lane: int) -> None:
        """Forget the model, so that even a return to an earlier world is a change."""
        self.restarted[lane] = steps.time[lane] - 1  # this step may have more to see, at age 1
        self.lookalikes.salvage(lane, self.transitions)
        self.contexts.restart(lane)
        self.transitions.restart(lane)
        self.novelty.restart(lane)
        self.contradiction.restart(lane)
        self.takeovers.restart(lane)
        self.strangeness.restart(lane)
        self.peaks.restart(lane)


@rule
def count_step(row: Any, entry: Any, wanted: bool) -> None:
    """Count a step in its context's row and its transition's entry, if `wanted`."""
    last, tag = row.last, entry.tag
    row.times += wanted
    row.last = last + wanted * (tag - last)
    entry.times += wanted
    entry.repeats += wanted & (last == tag)


@rule
def is_routine(entry: Any) -> bool:
    repeats = entry.repeats
    return (repeats >= ROUTINE_REPEATS) & (repeats * NOISE_REPEATS_ONE_IN >= entry.times)


@rule
def ends_absence(row: Any, entry: Any) -> bool:
    """Whether another outcome came last, though this one does not take turns with others."""
    return (row.last != entry.tag) & (entry.times - entry.repeats < RUNS)


@rule
def recurrence_nats(odds: float) -> float:
    """The log likelihood ratio for a usual outcome, against one that comes once in `odds` tries."""
    least, most = RECURRENCE_ODDS
    return math.log(min(odds, most) / least) if odds > least else 0.0


@rule
def joint(contradiction: float, other: float) -> float:
    """Contradiction and another sum as one, given both on one scale."""
    return max(contradiction, other + CONTRADICTION_SHARE * contradiction)


@dataclass(eq=False, kw_only=True)
class Surprise(BudgetDetector):
    """Learns what follows each observation and action, and alarms when that stops holding.

    It needs discrete observations and actions.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.
    capacity
        The transitions that it keeps, at about 48 bytes each. Past that it forgets the rarest.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector = Surprise()
    >>> any(detector.update(Transition(0, 3, 0.0, 1, False, False)) for _ in range(9000))
    False
    >>> detector.update(Transition(0, 3, 0.0, 0, False, False))  # that move is now blocked
    True

    References
    ----------
    Ours; docs/detectors.md gives the method, and where it fails.
    """

    name = "surprise"
    uses_symbols = True

    capacity: int = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        self.capacity = checks.whole("capacity", self.capacity, 16, MAX_CAPACITY)

    def allocate(self, lanes: int, weight_count: int) -> SurpriseState:
        rarity = self.steps_per_false_alarm
        return SurpriseState(
            contradiction_limit=max(math.log(rarity) - ORDINARY_NATS, 1.0),
            contradiction_sure=math.log(max(rarity, SURE_STEPS)) - ORDINARY_NATS,
            contexts=Tally.allocate(lanes, self.capacity, *ROW_FIELDS),
            transitions=Tally.allocate(lanes, self.capacity, *ENTRY_FIELDS),
            restarted=np.zeros(lanes, np.int64),
            previous=np.zeros(lanes, np.int64),
            novelty=Novelty.allocate(lanes),
            flukes=Flukes.allocate(lanes),
            lookalikes=Lookalikes.allocate(lanes, 4 * self.capacity),
            contradiction=Cusum.allocate(lanes, slack=0.01, toll=2.0),
            takeovers=Takeovers.allocate(lanes),
            strangeness=Cusum.allocate(lanes, slack=0.22, toll=1.25),
            peaks=Peaks.allocate(
                lanes, rarity, memory=80, margin=3.5, tail=1.0, caution=14.0, certainty=1.2
            ),
            siren=Siren.allocate(lanes),
            keys=Keys.allocate(lanes),
        )
