"""`check_detector`: holds any detector to what the loops and the scores rely on."""

import warnings
from copy import deepcopy
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array, lane_arrays
from gym_switchmaze.runtime import contract
from gym_switchmaze.runtime.contract import fail
from gym_switchmaze.runtime.linking import Link
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.runtime.steps import Steps
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.detector import Detector, tell_of_switch

STEPS, SWITCH_AT = 5000, 4000
# The trial's agent heads right and then down, so the new wall stops its rewards for a long time.
_MAZE = {
    "layouts": [["S....", ".###.", "..#..", "....G"], ["S....", ".####", "..#..", "....G"]],
    "clock": "steps",
    "switch_at": [SWITCH_AT],
    "max_episode_steps": 400,
}
_EAST, _DOWN, _RIGHT = 4, 1, 3
_EXPLORATION = 0.1


class Moment(NamedTuple):
    transition: Transition
    weights: Array
    switched: bool


def check_detector(detector: Any, env: gym.Env | None = None) -> None:
    """Raise an AssertionError that names what `detector` does against the contract.

    A detector returns True or False, leaves its inputs alone, gives the same alarms on the same
    run, and survives copying. Written as a rule, it also gives those alarms in any lane of a block,
    which is how the compiled loop runs it. Only copies are run, so `detector` is left as it is.

    Parameters
    ----------
    detector
        Any object with `update(transition, weights)`.
    env
        Gives the trial runs, with random actions. By default they are in a small maze, where a new
        wall blocks the agent's route.

    Examples
    --------
    >>> from switchmaze_detectors import Auto
    >>> check_detector(Auto())
    >>> class Careless:
    ...     def update(self, transition, weights):
    ...         weights -= weights.mean()
    ...         return False
    >>> check_detector(Careless())
    Traceback (most recent call last):
    AssertionError: Careless changed the weights that it was given, ...
    """
    contract.check_interface(detector, "update(transition, weights)")
    run = trial_run(0, env)
    given, tried = deepcopy(run), contract.copy_of(detector)
    with contract.sharing_nothing(detector):
        ages = [_answer(tried, moment) for moment in given]
    for ours, kept in zip(given, run, strict=True):
        contract.check_untouched(detector, ours.transition, kept.transition, "observations")
        contract.check_untouched(detector, ours.weights, kept.weights, "weights")
    contract.check_repeats(contract.copy_of(detector), _answer, run, ages)
    _check_test_steps(detector, run, ages)
    if type(detector).update is Detector.update and getattr(tried, "_dynamics", None) is None:
        _check_lanes(detector, [run, trial_run(1, env)])
    if not any(ages):
        warnings.warn(
            f"{label_of(detector)} never alarmed in the trial run, so the checks could compare "
            "only silence; pass env= for a change that it finds",
            stacklevel=2,
        )


def trial_run(seed: int, env: gym.Env | None = None) -> list[Moment]:
    """Steps with made-up weights, which move most after a reward, as a learner's do."""
    rng = np.random.default_rng(seed)
    world = gym.make("SwitchMaze-v0", **_MAZE) if env is None else env  # type: ignore[arg-type]
    world.action_space.seed(seed)
    obs, info = deepcopy(world.reset(seed=seed))
    weights, run = np.zeros((8, 4)), []
    for _ in range(STEPS):
        action = world.action_space.sample()
        if env is None and rng.random() > _EXPLORATION:
            action = _DOWN if obs[_EAST] else _RIGHT
        switched = info.get("switched", False)
        next_obs, reward, terminated, truncated, info = deepcopy(world.step(action))
        step = Transition(obs, action, float(reward), next_obs, bool(terminated), bool(truncated))
        weights = weights + 0.05 * (step.reward - 0.01) * rng.normal(size=weights.shape)
        run.append(Moment(step, weights, switched or info.get("switched", False)))
        obs, info = deepcopy(world.reset()) if terminated or truncated else (next_obs, {})
    return run


def _answer(detector: Any, moment: Moment) -> int:
    """0, or on an alarm the change's age."""
    if moment.switched:
        tell_of_switch(detector)
    weights = moment.weights if getattr(detector, "uses_weights", True) else None
    alarm = detector.update(moment.transition, weights)
    if not isinstance(alarm, Integral | np.bool) or alarm not in (0, 1):
        fail(detector, f"returned {alarm!r:.60} from `update`; return True or False on every path")
    age = getattr(detector, "change_age", 1)
    if alarm and not (isinstance(age, Integral) and int(age) >= 0):
        fail(detector, f"has the change_age {age!r}; it must count steps, this one being 1")
    return max(age, 1) if alarm else 0


def _check_test_steps(detector: Any, run: list[Moment], ages: list[int]) -> None:
    if not hasattr(detector, "test_steps"):
        return
    ended = [each.transition.terminated or each.transition.truncated for each in run]
    tests = detector.test_steps(np.flatnonzero(ended) + 1, len(run))
    if tests is None or getattr(detector, "_state", None) is not None:  # in use, it is out of step
        return
    for step in np.setdiff1d(np.flatnonzero(ages) + 1, tests):
        fail(detector, f"alarmed on step {step:,}, which its `test_steps` does not list")


def _check_lanes(detector: Detector, runs: list[list[Moment]]) -> None:
    """Run a block as the compiled loop does: with idle lanes, runs that move, and lanes reused."""
    alone = [[_answer(one, each) for each in run] for run in runs for one in [detector.fresh()]]
    lanes, weight_count = len(runs) + 1, runs[0][0].weights.size
    state = detector.fresh_state(lanes, weight_count)
    steps = Steps.allocate(np.zeros((weight_count, lanes)))
    update = Link(detector, "update", state, steps).bound()
    arrays = [array for _, array in lane_arrays(state)]
    first = [array[0] for _, array in lane_arrays(detector.fresh_state(1, weight_count))]
    for places in ([0, 1], [1, 0, 1]):
        for array, value in zip(arrays, first, strict=True):
            array[:] = value
        steps.active[0], steps.time[:], steps.episode_start[:] = len(places), 0, 0
        for time in range(STEPS):
            if time == STEPS // 2:
                places[:2] = places[1::-1]
                for array in (*arrays, steps.episode_start):
                    array[:2] = array[1::-1].copy()
            ended = _fill(steps, [runs[run][time] for run in places], detector.uses_symbols)
            update()
            for lane, run in enumerate(places):
                if steps.alarm[lane] != alone[run][time]:
                    fail(
                        detector,
                        f"gives other alarms beside other runs than alone, from step {time + 1:,} "
                        f"in lane {lane}. Loop over `range(steps.active[0])`, index each array "
                        "with that lane only, keep a run's state in PerLane fields, and start "
                        "every lane alike",
                    )
            steps.alarm[:] = steps.alarm_count[0] = 0
            steps.episode_start[ended] = time + 1


def _fill(steps: Steps, moments: list[Moment], uses_symbols: bool) -> list[int]:
    """Put a moment in each lane. Returns the lanes whose episodes end."""
    for lane, (transition, weights, switched) in enumerate(moments):
        for name, value in transition._asdict().items():
            if name in ("reward", "terminated", "truncated"):
                getattr(steps, name)[lane] = value
            elif uses_symbols:
                getattr(steps, name)[lane] = symbol_of(value)
        steps.weights[:, lane], steps.switched[lane] = weights.ravel(), switched
    steps.time[:] += 1
    ended = [lane for lane in range(len(moments)) if steps.terminated[lane] | steps.truncated[lane]]
    steps.ended[: len(ended)], steps.ended_count[0] = ended, len(ended)
    return ended
