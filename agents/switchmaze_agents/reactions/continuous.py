"""`recall` in a continuous world, where it compares networks' errors and episodes' returns.

A network errs where its world's policy never went, so it is trusted less than counts are: a
recalled policy takes over only at the trial's end, and only if it earned more than the agent does.
"""

from collections.abc import Iterator

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.discrete import HURT, RecallState
from switchmaze_agents.reactions.networks import Networks
from switchmaze_detectors.continuous.dynamics import Shape

#: An untrained return is the worst of the first so many, and a usual one the median of the latest.
EPISODES = 10
#: A trial waits for this many whole episodes, and one of each copy, up to this many times as long.
TRIAL_EPISODES, LONGEST_TRIAL = 3, 10
#: An agent has something to lose if it has gained this many times its returns' median deviation.
LEARNED = 4.0
#: The returns of further copies of the env are left out.
MOST_COPIES = 4096


class ContinuousRecall:
    """A return that is not known is NaN, which fails every comparison."""

    def __init__(self, shape: Shape, state: RecallState, steps: Steps) -> None:
        self.shape, self._state, self._steps, self._library = shape, state, steps, state.library
        capacity = state.usual_progress.shape[1]
        self.networks = Networks(shape, capacity)
        self.usual_returns = np.full(capacity, np.nan)
        self.latest_returns = np.full(EPISODES, np.nan)
        #: By copy: the return so far, and the episodes that have ended in this trial, the first of
        #: which began before it.
        self.running, self.ended = np.zeros((2, MOST_COPIES))
        self.untrained, self.hurt_below = np.full((2, 1), np.nan)
        self.copies, self.trial_total, self.trial_episodes = np.zeros((3, 1))
        state.trial_age[0] = 0

    def arrays(self) -> Iterator[tuple[str, Array]]:
        for prefix, owner in ("continuous", self), ("networks", self.networks):
            for name, value in vars(owner).items():
                if isinstance(value, np.ndarray):
                    yield f"{prefix}.{name}", value

    def see(self, transition: Transition, copy: int) -> None:
        steps, trial_age = self._steps, self._state.trial_age
        steps.time[0] += 1
        if steps.alarm[0] and not trial_age[0]:
            self._open_trial()
        self.networks.store(transition)
        if copy < MOST_COPIES:
            self._add_reward(transition, copy)
        if trial_age[0]:
            trial_age[0] += 1
            if self._trial_is_over():
                self._close_trial()
        self._library.fading.step(steps, 0)

    def _add_reward(self, transition: Transition, copy: int) -> None:
        self.copies[0] = max(self.copies[0], copy + 1)
        self.running[copy] += transition.reward
        if transition.terminated or transition.truncated:
            earned, self.running[copy] = self.running[copy], 0
            self.latest_returns[:] = *self.latest_returns[1:], earned
            if np.isnan(self.untrained[0]):
                self.untrained[0] = self.latest_returns.min()
            if self.ended[copy]:
                self.trial_total[0] += earned
                self.trial_episodes[0] += 1
            self.ended[copy] += 1

    def _open_trial(self) -> None:
        library, world = self._library, self._library.current[0]
        self.networks.learn(world, self._steps.alarm[0])
        # Medians, since the last episodes may be from after the change.
        known = self.latest_returns[~np.isnan(self.latest_returns)]
        usual = self.usual_returns[world] = np.median(known) if len(known) else np.nan
        gained = usual - self.untrained[0]
        learned = gained > LEARNED * np.median(np.abs(self.latest_returns - usual))
        self.hurt_below[0] = self.untrained[0] + HURT * gained if learned else np.nan
        self.ended[:] = self.trial_total[0] = self.trial_episodes[0] = 0
        self._state.trial_age[0] = 1
        library.note_use(self._steps, 0)
        library.shelve(self._steps, 0)

    def _trial_is_over(self) -> bool:
        share = self._state.trial_age[0] / self._state.trial_steps[0]
        if not 1 < share <= LONGEST_TRIAL:
            return share > 1
        each_has_one = self.ended[: int(self.copies[0])].min() > 1
        return each_has_one and self.trial_episodes[0] >= TRIAL_EPISODES

    def _close_trial(self) -> None:
        library, left = self._library, self._library.current[0]
        earned = self.trial_total[0] / (self.trial_episodes[0] or np.nan)
        world = self.networks.recognise(left)
        if world is None:
            if earned < self.hurt_below[0]:
                library.cut(self._steps, 0)
            library.enter_new_world(0)
            self.networks.forget(library.current[0])
        elif world != left and not earned >= self.usual_returns[world]:
            library.fetch(self._steps, 0, world)
        else:
            library.current[0] = world
        self._state.trial_age[0] = 0
