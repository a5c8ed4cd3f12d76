"""`recall` in a discrete world, where it counts transitions and goals.

After RL-CD (da Silva et al. 2006). An alarm opens a *trial*, during which the agent uses the policy
of whichever remembered world fits best. If even that one differs, the world is new and gets a place
of its own.
"""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.contexts import Contexts, cells_of
from switchmaze_agents.reactions.library import Library

#: Transitions wait this long before they are learned, since an alarm may disown them.
DELAY = 128
#: Another world must fit this many nats better before its policy takes over.
MARGIN = 3.0
#: A policy that makes less than this share of its usual progress no longer helps.
HURT = 0.5
PROGRESS_DECAY = 1 / 1000
#: In a search, a policy is shelved once it makes this many times the progress of the shelved one.
#: That figure may have been luck, so each restart divides it by as much.
BETTER = 1.1
#: The wait for a cut grows by this factor: in a large world, learning itself has long droughts.
BACKOFF = 1.5


@rule
class RecallState(NamedTuple):
    trial_steps: Array  # [0]
    origin: Array
    library: Library
    contexts: Contexts
    usual_progress: PerLane  # [lane, world]: goals a step, when it was shelved
    delayed: PerLane  # [lane, ring slot] = a transition's two cells
    delayed_rewards: PerLane
    delayed_count: PerLane
    progress: PerLane  # recent goals a step
    best_progress: PerLane
    drought: PerLane  # steps since the last goal
    backed_off: PerLane  # the factor on the remedy's waits; infinite until the first alarm
    trial_age: PerLane  # 0 outside a trial
    trial_goals: PerLane
    left: PerLane  # the world at the latest alarm
    searches: PerLane  # that remain

    @classmethod
    def allocate(cls, lanes: int, capacity: int, weight_count: int) -> "RecallState":
        delayed_count, drought, trial_age, trial_goals, left, searches = np.zeros(
            (6, lanes), np.int64
        )
        return cls(
            trial_steps=np.zeros(1, np.int64),
            origin=np.zeros(weight_count),
            library=Library.allocate(lanes, capacity, weight_count),
            contexts=Contexts.allocate(lanes, capacity),
            usual_progress=np.zeros((lanes, capacity)),
            delayed=np.zeros((lanes, DELAY, 2), np.int16),
            delayed_rewards=np.zeros((lanes, DELAY)),
            delayed_count=delayed_count,
            progress=np.zeros(lanes),
            best_progress=np.zeros(lanes),
            drought=drought,
            backed_off=np.full(lanes, np.inf),
            trial_age=trial_age,
            trial_goals=trial_goals,
            left=left,
            searches=searches,
        )

    def watch(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            situation, outcome = cells_of(steps, lane)
            reward = steps.reward[lane]
            # Ending on a cost counts too, for worlds whose rewards are all costs.
            reached = reward > 0 or (steps.terminated[lane] and reward < 0)
            self.progress[lane] += PROGRESS_DECAY * (reached - self.progress[lane])
            self.best_progress[lane] = max(self.best_progress[lane], self.progress[lane])
            self.drought[lane] = 0 if reached else self.drought[lane] + 1
            if steps.alarm[lane] and not self.trial_age[lane]:
                self.open_trial(steps, lane)
            if self.trial_age[lane]:
                self.contexts.weigh(lane, self.library.known[lane], situation, outcome, reward)
                self.trial_goals[lane] += reached
                self.try_best_world(steps, lane)
            else:
                self.learn_late(lane, situation, outcome, reward)
                if self.searches[lane]:
                    self.search(steps, lane)
                else:
                    self.rescue(steps, lane)
            self.library.fading.step(steps, lane)

    def replace(self, steps: Steps) -> None:
        self.library.replace(steps, self.origin)

    def shelve(self, steps: Steps, lane: int) -> None:
        self.usual_progress[lane, self.library.current[lane]] = self.progress[lane]
        self.library.shelve(steps, lane)

    def shelved_progress(self, lane: int) -> float:
        return self.usual_progress[lane, self.library.current[lane]]

    def search(self, steps: Steps, lane: int) -> None:
        """Keep the best policy so far, and start again near it when stuck, until one does well."""
        if self.progress[lane] > BETTER * self.shelved_progress(lane):
            self.shelve(steps, lane)
        if self.progress[lane] > HURT * self.best_progress[lane]:
            self.searches[lane] = 0
        elif self.is_stuck(lane, self.library.fading.remedy[0].search_patience, 1.0):
            self.drought[lane] = 0
            self.searches[lane] -= 1
            doubted = max(self.shelved_progress(lane) / BETTER, self.progress[lane])
            self.usual_progress[lane, self.library.current[lane]] = doubted
            self.library.search(steps, lane)

    def rescue(self, steps: Steps, lane: int) -> None:
        """Cut back a policy that is stuck, or it would be shelved and recalled for ever."""
        if self.is_stuck(lane, self.library.fading.remedy[0].patience, self.backed_off[lane]):
            self.drought[lane] = 0
            self.backed_off[lane] *= BACKOFF
            self.library.cut(steps, lane)

    def is_stuck(self, lane: int, patience: float, factor: float) -> bool:
        return (
            self.drought[lane] * self.best_progress[lane] > factor * patience
            and self.drought[lane] > factor * self.library.fading.remedy[0].least_wait
        )

    def learn_late(self, lane: int, situation: int, outcome: int, reward: float) -> None:
        at = self.delayed_count[lane] % DELAY
        slot, earlier = self.delayed[lane, at], self.delayed_rewards[lane, at]
        if self.delayed_count[lane] >= DELAY:
            self.contexts.tally(lane, self.library.current[lane], slot[0], slot[1], earlier)
        slot[0], slot[1], self.delayed_rewards[lane, at] = situation, outcome, reward
        self.delayed_count[lane] += 1

    def open_trial(self, steps: Steps, lane: int) -> None:
        library, count = self.library, self.delayed_count[lane]
        for age in range(min(count, DELAY), 0, -1):
            at = (count - age) % DELAY
            slot, reward = self.delayed[lane, at], self.delayed_rewards[lane, at]
            if age < steps.alarm[lane]:
                self.contexts.weigh(lane, library.known[lane], slot[0], slot[1], reward)
            else:
                self.contexts.tally(lane, library.current[lane], slot[0], slot[1], reward)
        self.delayed_count[lane] = self.trial_goals[lane] = self.drought[lane] = 0
        self.trial_age[lane] = self.backed_off[lane] = 1
        self.left[lane] = library.current[lane]
        library.note_use(steps, lane)
        if not self.searches[lane] or self.progress[lane] > HURT * self.shelved_progress(lane):
            self.shelve(steps, lane)

    def try_best_world(self, steps: Steps, lane: int) -> None:
        surprise = self.contexts.surprise[lane]
        best = current = self.library.current[lane]
        for world in range(self.library.known[lane]):
            if surprise[world] < surprise[best]:
                best = world
        if surprise[best] < surprise[current] - MARGIN:
            self.library.fetch(steps, lane, best)
        self.trial_age[lane] += 1
        if self.trial_age[lane] > self.trial_steps[0]:
            self.close_trial(steps, lane)

    def close_trial(self, steps: Steps, lane: int) -> None:
        library, remedy = self.library, self.library.fading.remedy[0]
        self.progress[lane] = self.trial_goals[lane] / self.trial_steps[0]
        hurt = self.progress[lane] < HURT * self.shelved_progress(lane)
        hurt = hurt and self.contexts.is_contradicted(lane, library.current[lane])
        if hurt and not remedy.searches:  # a search waits for a drought, which is surer
            self.drought[lane] = 0
            library.cut(steps, lane)
        is_new = self.contexts.differs(lane, library.current[lane])
        if is_new:
            library.enter_new_world(lane)
            self.shelve(steps, lane)
        if is_new or library.current[lane] != self.left[lane]:
            self.searches[lane] = int(remedy.searches) * is_new
            library.fading.level[lane] = max(library.fading.level[lane], remedy.eager)
        self.contexts.file_trial(lane, library.current[lane], is_new)
        self.trial_age[lane] = 0
