"""`surprise`: learns what follows each observation and action, and alarms when that stops holding.

A *context* is an observation and an action. Its *outcome* is the next observation, the reward's
sign and binary exponent, and whether the episode terminated; the two make a *transition*. An
episode's first observation is the outcome of a context of its own. Two sums gather evidence:

- `contradiction`, in nats: a well-tried context gives a new outcome, or keeps giving it on later
  visits. In a clean world one step of this is enough.
- `strangeness`: transitions that so far looked like noise, being rare and never twice in a row,
  come thick and fast. Noise does that too at times, so the limit comes from the sum's own peaks.

The constants were fitted on the development mazes, over several agents and levels of noise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze import checks
from gym_switchmaze.rng import INCREMENT, scramble
from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.budget import SURE_STEPS, BudgetDetector, Siren
from switchmaze_detectors.cusum import Cusum
from switchmaze_detectors.flukes import Flukes
from switchmaze_detectors.novelty import Novelty
from switchmaze_detectors.peaks import Peaks
from switchmaze_detectors.steps import Steps
from switchmaze_detectors.tally import COUNT, Tally

MAX_CAPACITY = 2**24
START = INCREMENT  # the context of an episode's first observation
LAST = 2  # a context's column: the key of its latest transition
REPEATS = 2  # a transition's columns: how often it was its context's outcome twice in a row,
VISITED = 3  # and when its latest visit began

#: A transition's occurrences within this many steps are one visit.
VISIT_STEPS = 32
#: Noise repeats itself less often than once in this many times.
NOISE_REPEATS_ONE_IN = 7
#: A transition with this many repeats, more often than noise has them, is no evidence at all.
ROUTINE_REPEATS = 16

COUNT_WEIGHT, REPEAT_WEIGHT = 0.11, 1.3  # how fast each makes a transition familiar
HALF_TRIED = 3.3  # strangeness counts half in a context with this many tries
RECURRENCE_WEIGHT = 2.7  # within a visit, against the first occurrence
BLOCK_STEPS = 650

ORDINARY_NATS = 4.7  # a novelty is a contradiction by as much as its surprise passes this
TAKEOVER_ODDS = 1.5, 30.0  # the least and most that count, of a context's tries to a newcomer's
MOST_AMBIGUITY = 0.4  # beyond this, look-alike states take over from each other all the time
CONTRADICTION_SHARE = 0.4  # how far contradiction can lower the limit on strangeness
SETTLING_STEPS = 1500  # after an alarm the agent explores, so limits start high


@rule
class SurpriseState(NamedTuple):
    contradiction_limit: float
    contradiction_sure: float
    contexts: Tally
    transitions: Tally
    first_impression: PerLane  # [lane, slot]: a transition's strangeness when its visit began
    restarted: PerLane  # the time at which learning began
    novelty: Novelty
    flukes: Flukes
    contradiction: Cusum
    strangeness: Cusum
    peaks: Peaks
    siren: Siren

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.episode_length(lane) == 1:
                self.see(steps, lane, START, steps.obs[lane])
            context = scramble(steps.obs[lane] + steps.action[lane] * INCREMENT)
            # Adding zero turns -0.0 into 0.0.
            magnitude = np.float64(steps.reward[lane] + 0.0).view(np.int64) >> 52
            ending = 2 * magnitude + steps.terminated[lane]
            self.see(steps, lane, context, steps.next_obs[lane] + ending * INCREMENT)

    def see(self, steps: Steps, lane: int, context: int, outcome: int) -> None:
        """Count a transition, after weighing it unless it is routine."""
        transition = scramble(context + outcome)
        contexts, transitions = self.contexts.rows, self.transitions.rows
        home, slot = (
            self.contexts.slot_of(lane, context),
            self.transitions.slot_of(lane, transition),
        )
        tries, repeated = contexts[lane, home, COUNT], contexts[lane, home, LAST] == transition
        count, repeats = transitions[lane, slot, COUNT], transitions[lane, slot, REPEATS]
        if repeats < ROUTINE_REPEATS or repeats * NOISE_REPEATS_ONE_IN < count:
            self.flukes.judge(lane, context, transition, tries)
            self.weigh(steps, lane, slot, tries, repeated)
            if self.decide(steps, lane):
                self.flukes.suspect(lane, context, transition)
                self.relearn(steps, lane)
                return
        if tries:
            self.novelty.count_try(lane, tries)
        else:
            self.novelty.contexts[lane] += 1
        contexts[lane, home, COUNT] = tries + 1
        contexts[lane, home, LAST] = transition
        transitions[lane, slot, COUNT] = count + 1
        transitions[lane, slot, REPEATS] = repeats + repeated

    def weigh(self, steps: Steps, lane: int, slot: int, tries: int, repeated: bool) -> None:
        """Add a transition's evidence to both sums."""
        age = steps.time[lane] - self.restarted[lane]
        rows = self.transitions.rows
        count, repeats = rows[lane, slot, COUNT], rows[lane, slot, REPEATS]
        nats = 0.0
        if count and age - rows[lane, slot, VISITED] < VISIT_STEPS:
            # The counts now include this visit, and would explain a change away.
            strangeness = RECURRENCE_WEIGHT * self.first_impression[lane, slot]
        else:
            familiarity = 1 + COUNT_WEIGHT * count + REPEAT_WEIGHT * repeats
            strangeness = tries / ((tries + HALF_TRIED) * familiarity)
            self.first_impression[lane, slot] = strangeness
            rows[lane, slot, VISITED] = age
            if tries and not count:
                flukes = self.flukes.proven[lane] / steps.time[lane]
                chance = self.novelty.chance(lane, tries, age + 1) + flukes
                nats = max(-math.log(chance) - ORDINARY_NATS, 0.0)
                self.novelty.count_novelty(lane, tries)
            elif repeated and repeats == count - 1:  # no other outcome since this one's first
                nats = takeover_nats(tries / count, self.novelty.ambiguity(lane))
        if repeated and count:
            strangeness += max(1 - NOISE_REPEATS_ONE_IN * (repeats + 0.5) / count, 0.0)
        self.contradiction.add(lane, age, nats)
        level = self.strangeness.add(lane, age, strangeness)
        if self.strangeness.ticks_rising(lane) == 1:  # a block ends only between bursts
            while age - self.peaks.opened[lane] >= BLOCK_STEPS:
                self.peaks.close_block(lane, self.peaks.opened[lane] + BLOCK_STEPS)
        self.peaks.note(lane, level)

    def decide(self, steps: Steps, lane: int) -> bool:
        """Alarm if the evidence is enough. Returns whether it is enough to relearn as well."""
        nats, strangeness = self.contradiction.level[lane], self.strangeness.level[lane]
        by_nats = nats / self.contradiction_limit
        by_strangeness = strangeness / self.peaks.limit[lane]
        if joint(by_nats, by_strangeness) <= 1:
            return False
        bar = 1.0
        if self.restarted[lane]:
            bar += (SETTLING_STEPS / (steps.time[lane] - self.restarted[lane] + 1)) ** 2
        if joint(by_nats, by_strangeness) > bar:
            leading = self.contradiction if by_nats > by_strangeness else self.strangeness
            self.siren.sound(steps, lane, leading.ticks_rising(lane))
        return joint(nats / self.contradiction_sure, strangeness / self.peaks.sure[lane]) > bar

    def relearn(self, steps: Steps, lane: int) -> None:
        """Forget the model, so that even a return to an earlier world is a change."""
        self.restarted[lane] = steps.time[lane]
        self.contexts.restart(lane)
        self.transitions.restart(lane)
        self.novelty.restart(lane)
        self.contradiction.restart(lane)
        self.strangeness.restart(lane)
        self.peaks.restart(lane)


@rule
def takeover_nats(odds: float, ambiguity: float) -> float:
    """The evidence when a context's newest outcome, at these `odds` against, comes yet again."""
    least, most = TAKEOVER_ODDS
    trust = 1 - (ambiguity / MOST_AMBIGUITY) ** 2
    return trust * math.log(min(odds, most) / least) if trust > 0 and odds > least else 0.0


@rule
def joint(contradiction: float, strangeness: float) -> float:
    """Both sums as one share of the limit, given each as a share of its own."""
    return max(contradiction, strangeness + CONTRADICTION_SHARE * contradiction)


@dataclass(eq=False, kw_only=True)
class Surprise(BudgetDetector):
    """Learns what follows each observation and action, and alarms when that stops holding.

    It needs discrete observations and actions. It remembers up to `capacity` transitions, and
    forgets the rarest to make room.
    """

    name = "surprise"
    uses_symbols = True

    capacity: int = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        self.capacity = checks.whole("capacity", self.capacity, 16, MAX_CAPACITY)

    def allocate(self, lanes: int, weight_count: int) -> SurpriseState:
        rarity = self.steps_per_false_alarm
        transitions = Tally.allocate(lanes, self.capacity, VISITED + 1)
        return SurpriseState(
            contradiction_limit=max(math.log(rarity) - ORDINARY_NATS, 1.0),
            contradiction_sure=math.log(max(rarity, SURE_STEPS)) - ORDINARY_NATS,
            contexts=Tally.allocate(lanes, self.capacity, LAST + 1),
            transitions=transitions,
            first_impression=np.zeros(transitions.rows.shape[:2]),
            restarted=np.zeros(lanes, np.int64),
            novelty=Novelty.allocate(lanes),
            flukes=Flukes.allocate(lanes),
            contradiction=Cusum.allocate(lanes, slack=0.008, toll=1.5),
            strangeness=Cusum.allocate(lanes, slack=0.2, toll=1.35),
            peaks=Peaks.allocate(lanes, rarity, margin=1.2, tail=1.1, caution=14.0, certainty=1.2),
            siren=Siren.allocate(lanes),
        )
