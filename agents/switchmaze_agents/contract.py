"""`check_agent`: holds any agent to what the loops rely on."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Settings, Transition
from gym_switchmaze.runtime import contract
from gym_switchmaze.runtime.contract import fail
from gym_switchmaze.scenario.settings import OBSERVATIONS
from switchmaze_agents.agent import Agent
from switchmaze_agents.spaces import is_binary
from switchmaze_agents.training.block import LANES
from switchmaze_agents.training.compiled_loop import train_many, why_not_compiled
from switchmaze_agents.training.plain_loop import train

STEPS = 1000
_EPISODE_STEPS = 100


def check_agent(agent: Any, env: gym.Env | None = None) -> None:
    """Raise an AssertionError that names what `agent` does against the contract.

    An agent acts within the action space, leaves its inputs alone, repeats under a seed, and
    survives copying. Written as a rule, it also learns the same in `train` as in any lane of
    `train_many`. Only copies are run, so `agent` is left as it is.

    Parameters
    ----------
    agent
        Any object with `act(obs)` and `learn(transition)`.
    env
        Gives the trial run. By default it is a maze that fits the agent's `observation_space` and
        `action_space`, or else random samples of those spaces. An agent without them is tried on
        the 8-cell view, and then on the position in an 8x8 maze.

    Examples
    --------
    >>> from switchmaze_agents import QLearning
    >>> check_agent(QLearning(gym.spaces.Discrete(64), gym.spaces.Discrete(4)))
    >>> class OffByOne:
    ...     def act(self, obs):
    ...         return 4
    ...
    ...     def learn(self, transition): ...
    >>> check_agent(OffByOne())
    Traceback (most recent call last):
    AssertionError: OffByOne chose the action 4, which is not in Discrete(4)
    """
    contract.check_interface(agent, "act(obs)", "learn(transition)")
    *others, last = [env] if env is not None else _envs_for(agent)
    for each in others:
        try:
            _trial_run(contract.copy_of(agent), each, 10)
        except (TypeError, IndexError, KeyError, ValueError):
            continue  # it was made for other observations
        last = each
        break
    make = _maker(agent, last)
    with contract.sharing_nothing(agent):
        run = _trial_run(make(), last, STEPS)
    contract.check_repeats(make(), _answer, run, [each.action for each in run])
    maze = getattr(last.unwrapped, "settings", None)
    if isinstance(maze, Settings) and not why_not_compiled(maze, agent, [], None):
        _check_loops(agent, maze)


def _envs_for(agent: Any) -> list[gym.Env]:
    # With costs, every learner has something to learn at once, and returns tell routes apart.
    costs = {"step_reward": -0.01, "bump_reward": -0.1}
    mazes = [_maze(Settings.of(observation=kind, **costs)) for kind in OBSERVATIONS]
    actions = getattr(agent, "action_space", mazes[0].action_space)
    if not hasattr(agent, "observation_space"):
        fitting = actions == mazes[0].action_space
        return mazes[:2] if fitting else [_Samples(mazes[0].observation_space, actions)]
    spaces = agent.observation_space, actions
    mazes = [maze for maze in mazes if (maze.observation_space, maze.action_space) == spaces]
    return mazes or [_Samples(*deepcopy(spaces))]


def _maze(settings: Settings) -> gym.Env:
    return gym.make("SwitchMaze-v0", max_episode_steps=_EPISODE_STEPS, **settings.keywords())


class _Samples(gym.Env):
    """Random observations, rewards and endings."""

    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, ending = self.np_random.random(2).tolist()
        return self._observe(), reward, ending < 1 / _EPISODE_STEPS, False, {}

    def _observe(self) -> Any:
        obs = self.observation_space.sample()
        return obs.round() if is_binary(self.observation_space) else obs


def _maker(agent: Any, env: gym.Env) -> Callable[[], Any]:
    """How to get the agent anew under one seed: from its class if that takes one, else by copy."""
    parameters = inspect.signature(type(agent)).parameters
    known = {"observation_space": env.observation_space, "action_space": env.action_space}
    known |= {name: getattr(agent, name) for name in parameters if hasattr(agent, name)}
    arguments = {name: known[name] for name in parameters if name in known} | {"seed": 0}
    needed = {name for name, each in parameters.items() if each.default is each.empty}
    if "seed" in parameters and needed <= arguments.keys():
        return lambda: type(agent)(**deepcopy(arguments))
    seeded = contract.copy_of(agent)
    for value in getattr(seeded, "__dict__", {}).values():
        if isinstance(value, gym.Space):
            value.seed(0)
    return lambda: contract.copy_of(seeded)


def _trial_run(agent: Any, env: gym.Env, steps: int) -> list[Transition]:
    given, run = [], []
    obs, _ = env.reset(seed=0)
    for _ in range(steps):
        obs, shown = deepcopy(obs), deepcopy(obs)
        action = agent.act(shown)
        if not _is_action(action, env.action_space):
            fail(agent, f"chose the action {action!r:.60}, which is not in {env.action_space}")
        next_obs, reward, terminated, truncated, _ = env.step(action)
        step = Transition(obs, action, float(reward), next_obs, terminated, truncated)
        run.append(deepcopy(step))
        given.append(deepcopy(step)._replace(obs=shown))
        agent.learn(given[-1])
        obs = env.reset()[0] if terminated or truncated else next_obs
    for ours, kept in zip(given, run, strict=True):
        contract.check_untouched(agent, ours, kept, "observations")
    weights = getattr(agent, "weights", None)
    if isinstance(weights, np.ndarray) and not np.isfinite(weights).all():
        fail(agent, f"has NaN or infinity in its weights after {steps:,} steps")
    return run


def _is_action(action: Any, space: gym.Space) -> bool:
    if isinstance(space, gym.spaces.Box):  # envs take any float type
        action = np.asarray(action, space.dtype)
    return space.contains(action)


def _answer(agent: Any, transition: Transition) -> Any:
    action = deepcopy(agent.act(transition.obs))
    agent.learn(transition)
    return action


def _check_loops(agent: Agent, maze: Settings) -> None:
    """With more runs than lanes, and of unequal lengths, lanes are reused and runs are moved."""
    seeds = range(LANES + 3)
    lengths = [STEPS // 4 + 5 * seed for seed in seeds]
    together = train_many(
        maze,
        agent,
        seeds=seeds,
        steps=lengths,
        jobs=1,
        keep_weights=True,
        max_episode_steps=_EPISODE_STEPS,
    )
    for seed in (0, 1, LANES - 1, seeds[-1]):
        one = agent.fresh()
        one.seed = seed
        alone, other = train(_maze(maze), one, steps=lengths[seed], seed=seed), together[seed]
        if not (
            np.array_equal(alone.episode_ends, other.episode_ends)
            and np.array_equal(alone.episode_returns, other.episode_returns)
            and np.array_equal(one.weights, other.weights)  # type: ignore[arg-type]
        ):
            fail(
                agent,
                f"runs differently in `train` and `train_many`, with the seed {seed}. Loop over "
                "`range(steps.active[0])`, index each array with that lane only, keep a run's "
                "state in PerLane fields, and draw with `uniform(self.stream, lane)`",
            )
