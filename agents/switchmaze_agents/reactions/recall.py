"""`recall`: a library of policies, chosen by how well each one's world predicts the present.

After RL-CD (da Silva et al. 2006). An alarm shelves the policy and opens a *trial*, during which
the agent uses the policy of whichever remembered world fits best. If even that one is contradicted,
the world is new and gets a place of its own.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.contexts import Contexts, cells_of
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.reactions.shrink import shrink_weights
from switchmaze_agents.tabular import TabularAgent

#: Transitions wait this long before they are learned, since an alarm may disown them.
DELAY = 128
#: Another world must fit this many nats better before its policy takes over.
MARGIN = 3.0
#: A world contradicted this often in a trial is not the present one.
MOST_CONTRADICTIONS = 3
#: Nor is one whose odds and rewards fit this many nats worse than the trial's own.
MOST_MISFIT = 10.0
#: A policy that makes less than this share of its usual progress no longer helps.
HURT = 0.5
PROGRESS_DECAY = 1 / 1000
#: A table restarts from this share of its largest value. Tried actions fade below it, so the agent
#: explores in an orderly way instead of at random, yet real rewards soon outweigh it.
FAINT_HOPE = 1e-3
#: After an alarm, a policy is stuck once it has missed this many goals at its best rate so far.
PATIENCE = 600.0
BACKOFF = 1.5
NOBODY = -1


@rule
class RecallState(NamedTuple):
    keep: Array  # [0]
    hope: Array  # [0]
    trial_steps: int
    origin: Array
    contexts: Contexts
    policies: PerLane  # [lane, world, weight]
    usual_progress: PerLane  # [lane, world]: goals a step, when it was shelved
    last_used: PerLane  # [lane, world]
    known: PerLane  # worlds in the library
    current: PerLane
    delayed: PerLane  # [lane, ring slot] = a transition's two cells
    delayed_rewards: PerLane
    delayed_count: PerLane
    progress: PerLane  # recent goals a step
    best_progress: PerLane
    drought: PerLane  # steps since the last goal
    patience: PerLane  # in goals missed at the best rate; infinite until the first alarm
    trial_age: PerLane  # 0 outside a trial
    trial_goals: PerLane
    # What `replace` is to do, in this order.
    shelve: PerLane
    fetch: PerLane
    shrink: PerLane

    def watch(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            situation, outcome = cells_of(steps, lane)
            # Ending on a cost counts too, for worlds whose rewards are all costs.
            reached = steps.reward[lane] > 0 or (steps.terminated[lane] and steps.reward[lane] < 0)
            self.progress[lane] += PROGRESS_DECAY * (reached - self.progress[lane])
            if steps.alarm[lane] and not self.trial_age[lane]:
                self.open_trial(steps, lane)
            if self.trial_age[lane]:
                self.contexts.weigh(lane, self.known[lane], situation, outcome, steps.reward[lane])
                self.trial_goals[lane] += reached
                self.try_best_world(steps, lane)
            else:
                self.learn_late(lane, situation, outcome, steps.reward[lane])
            self.drought[lane] = 0 if reached else self.drought[lane] + 1
            self.best_progress[lane] = max(self.best_progress[lane], self.progress[lane])
            if self.drought[lane] * self.best_progress[lane] > self.patience[lane]:
                self.rescue(steps, lane)

    def rescue(self, steps: Steps, lane: int) -> None:
        """Restart a policy that is stuck, or it would be shelved and recalled for ever."""
        self.drought[lane] = 0
        self.patience[lane] *= BACKOFF  # in a large world, learning itself has long droughts
        self.shrink[lane] = True
        steps.ask_to_rewrite(lane)

    def learn_late(self, lane: int, situation: int, outcome: int, reward: float) -> None:
        at = self.delayed_count[lane] % DELAY
        slot, earlier = self.delayed[lane, at], self.delayed_rewards[lane, at]
        if self.delayed_count[lane] >= DELAY:
            self.contexts.tally(lane, self.current[lane], slot[0], slot[1], earlier)
        slot[0], slot[1], self.delayed_rewards[lane, at] = situation, outcome, reward
        self.delayed_count[lane] += 1

    def open_trial(self, steps: Steps, lane: int) -> None:
        world, count = self.current[lane], self.delayed_count[lane]
        for age in range(min(count, DELAY), 0, -1):
            at = (count - age) % DELAY
            slot, reward = self.delayed[lane, at], self.delayed_rewards[lane, at]
            if age < steps.alarm[lane]:
                self.contexts.weigh(lane, self.known[lane], slot[0], slot[1], reward)
            else:
                self.contexts.tally(lane, world, slot[0], slot[1], reward)
        self.delayed_count[lane] = self.trial_goals[lane] = 0
        self.trial_age[lane] = 1
        self.drought[lane], self.patience[lane] = 0, PATIENCE
        self.usual_progress[lane, world] = self.progress[lane]
        self.last_used[lane, world] = steps.time[lane]
        self.shelve[lane] = world
        steps.ask_to_rewrite(lane)

    def try_best_world(self, steps: Steps, lane: int) -> None:
        surprise = self.contexts.surprise[lane]
        best = self.current[lane]
        for world in range(self.known[lane]):
            if surprise[world] < surprise[best]:
                best = world
        if surprise[best] < surprise[self.current[lane]] - MARGIN:
            self.current[lane] = self.fetch[lane] = best
            steps.ask_to_rewrite(lane)
        self.trial_age[lane] += 1
        if self.trial_age[lane] > self.trial_steps:
            self.close_trial(steps, lane)

    def close_trial(self, steps: Steps, lane: int) -> None:
        world = self.current[lane]
        self.progress[lane] = self.trial_goals[lane] / self.trial_steps
        hurt = self.progress[lane] < HURT * self.usual_progress[lane, world]
        is_new = self.contexts.contradictions[lane, world] > MOST_CONTRADICTIONS
        differs = is_new or self.contexts.misfit[lane, world] > MOST_MISFIT
        if differs:
            world = self.current[lane] = self.free_place(lane)
        self.contexts.file_trial(lane, world, differs)
        self.trial_age[lane] = 0
        if hurt and is_new:
            self.shrink[lane] = True
            steps.ask_to_rewrite(lane)

    def free_place(self, lane: int) -> int:
        """An empty place in the library, or else that of the world unused for longest."""
        last_used = self.last_used[lane]
        oldest = 0
        for world in range(len(last_used)):
            if last_used[world] < last_used[oldest]:
                oldest = world
        self.known[lane] = max(self.known[lane], oldest + 1)
        return oldest

    def replace(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if not steps.rewrite[lane]:
                continue
            if self.shelve[lane] != NOBODY:
                for weight in range(len(self.origin)):
                    self.policies[lane, self.shelve[lane], weight] = steps.weights[weight, lane]
            if self.fetch[lane] != NOBODY:
                for weight in range(len(self.origin)):
                    steps.weights[weight, lane] = self.policies[lane, self.fetch[lane], weight]
            if self.shrink[lane]:
                self.restart(steps, lane)
            steps.rewrite[lane] = self.shrink[lane] or self.fetch[lane] != NOBODY
            self.shelve[lane] = self.fetch[lane] = NOBODY
            self.shrink[lane] = False

    def restart(self, steps: Steps, lane: int) -> None:
        largest = 0.0
        for weight in range(len(self.origin)):
            largest = max(largest, steps.weights[weight, lane])
        shrink_weights(steps, lane, self.origin, self.keep[0])
        for weight in range(len(self.origin)):
            steps.weights[weight, lane] += self.hope[0] * largest


@dataclass(eq=False, kw_only=True)
class Recall(Reaction):
    """Restores the policy of a world that it has met, from a library of at most `capacity`.

    In a new world the policy carries over whole, unless it makes less than half of its usual
    progress. Then, or if it later gets stuck, it is cut back.

    Parameters
    ----------
    capacity
        Worlds in the library. A new one takes the place of that unused for longest.
    keep
        The fraction of its weights that a policy keeps when cut back. By default it is 0.4, or
        nothing for a table of values, whose choices scaling would not alter.
    trial_steps
        Steps after an alarm over which it decides which world this is.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import QLearning, train
    >>> from switchmaze_detectors import Auto
    >>> layouts = [["S....", "####.", "G...."], ["S....", ".####", "G...."]]
    >>> env = gym.make("SwitchMaze-v0", layouts=layouts, observation="position", switch_every=900)
    >>> def steps(reaction):
    ...     agent = QLearning(env.observation_space, env.action_space, seed=0)
    ...     return train(env, agent, [Auto()], episodes=5400, seed=0, reaction=reaction).steps
    >>> steps(Recall()) < steps(None)
    True

    References
    ----------
    After RL-CD (da Silva et al. 2006); docs/agents.md gives the method.
    """

    name = "recall"
    uses_symbols = True

    capacity: int = 7
    keep: float | None = None
    trial_steps: int = 400

    def __post_init__(self) -> None:
        self.capacity = checks.whole("capacity", self.capacity, 1, 1000)
        self.keep = None if self.keep is None else checks.real("keep", self.keep, 0, 1)
        self.trial_steps = checks.whole("trial_steps", self.trial_steps, 1)

    def fit(self, state: RecallState, agent: Any) -> None:
        super().fit(state, agent)
        keep, state.hope[0] = (0.0, FAINT_HOPE) if isinstance(agent, TabularAgent) else (0.4, 0.0)
        state.keep[0] = keep if self.keep is None else self.keep

    def _arrays(self) -> Any:
        yield from super()._arrays()
        if self._state is not None:
            yield from (("keep", self._state.keep), ("hope", self._state.hope))

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """It kept no rewards, so those of its delayed transitions are marked as unknown."""
        if self._state is not None:
            self._state.delayed_rewards[:] = np.nan
        return dict(self._arrays()) | arrays

    def allocate(self, lanes: int, weight_count: int) -> RecallState:
        def counters(value: int) -> Array:
            return np.full(lanes, value)

        return RecallState(
            keep=np.zeros(1),
            hope=np.zeros(1),
            trial_steps=self.trial_steps,
            origin=np.zeros(weight_count),
            contexts=Contexts.allocate(lanes, self.capacity),
            policies=np.zeros((lanes, self.capacity, weight_count)),
            usual_progress=np.zeros((lanes, self.capacity)),
            last_used=np.zeros((lanes, self.capacity), np.int64),
            known=counters(1),
            current=counters(0),
            delayed=np.zeros((lanes, DELAY, 2), np.int16),
            delayed_rewards=np.zeros((lanes, DELAY)),
            delayed_count=counters(0),
            progress=np.zeros(lanes),
            best_progress=np.zeros(lanes),
            drought=counters(0),
            patience=np.full(lanes, np.inf),
            trial_age=counters(0),
            trial_goals=counters(0),
            shelve=counters(NOBODY),
            fetch=counters(NOBODY),
            shrink=np.zeros(lanes, bool),
        )
