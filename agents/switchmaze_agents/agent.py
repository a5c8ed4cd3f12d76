"""The interface of an agent, and the base of the compiled ones."""

import math
import operator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from gymnasium import spaces

from gym_switchmaze import Transition
from gym_switchmaze.rules import LANE_AXES, Array, field_kinds, lane_arrays
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.linking import Access, is_users
from gym_switchmaze.runtime.part import Part
from gym_switchmaze.runtime.rng import Purpose, stream
from gym_switchmaze.runtime.states import check_state
from gym_switchmaze.runtime.steps import BOOSTS, CLOCK, OUTCOME, SYMBOLS
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_agents.spaces import described, from_description, is_binary

MAX_WEIGHTS = 2**25


class AnyAgent(Protocol):
    """All that an agent of your own needs. Weight detectors also read its `weights`.

    `check_agent` holds it to the contract.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> class Rightward:
    ...     def act(self, obs):
    ...         return 3
    ...
    ...     def learn(self, transition): ...
    >>> train(gym.make("SwitchMaze-v0", layouts=[["S..G"]]), Rightward(), episodes=2).steps
    6

    References
    ----------
    docs/integrations.md.
    """

    def act(self, obs: Any) -> Any: ...

    def learn(self, transition: Transition) -> None: ...


@dataclass(eq=False)
class Agent(Part):
    """The base of agents that are written as rules, and so also run in the compiled loop.

    A subclass's `allocate` returns a state, with a random `stream` for each lane, and three rules:
    `act` fills `steps.action`, `learn` takes the transitions, and `forget` drops whatever depended
    on the old weights in the lanes where `steps.rewrite` is set. `RandomAgent` is the shortest.

    Parameters
    ----------
    observation_space, action_space
        The env's. Actions must be Discrete.
    seed
        Of its own random stream.

    Examples
    --------
    >>> import tempfile
    >>> from switchmaze_agents import Sarsa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Sarsa(spaces.Discrete(64), spaces.Discrete(4), alpha=0.5).save(f"{folder}/agent.npz")
    ...     Agent.load(f"{folder}/agent.npz").label
    'sarsa(alpha=0.5)'

    References
    ----------
    docs/architecture.md.
    """

    #: The rules behind the Python methods `act` and `learn`.
    _rules: ClassVar[tuple[str, str]] = ("act", "learn")
    #: Whether `learn` reads a transition's next observation.
    _looks_ahead: ClassVar[bool] = True
    #: The maze's observation kinds on which the compiled loop can run this agent.
    compiled_observations: ClassVar[tuple[str, ...]] = ("local", "position")
    #: Whether its rules heed `steps.extra_learning` and `steps.extra_exploration`.
    boostable: ClassVar[bool] = False

    observation_space: spaces.Space = field(repr=False)
    action_space: spaces.Space = field(repr=False)
    _: KW_ONLY
    seed: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(f"{self.name} needs Discrete actions, got {self.action_space}")
        self.action_count = int(self.action_space.n)
        self._first_action = int(self.action_space.start)
        if self.seed is not None:
            self.seed = checks.seed(self.seed)
        #: Observations from 0 up to this need no encoding.
        self._own_symbols = 0
        self._check_settings()
        if math.prod(self.weight_shape) > MAX_WEIGHTS:
            raise ValueError(
                f"{self.name} would need {math.prod(self.weight_shape):,} weights here; "
                f"the limit is {MAX_WEIGHTS:,}"
            )

    @property
    def weight_shape(self) -> tuple[int, ...]:
        """An agent that learns no weights has one, which stays zero."""
        return (1,)

    def allocate(self, lanes: int) -> tuple[Any, Array]:
        """A fresh rule state for that many runs, and its weights as a view `[weight, lane]`."""
        raise NotImplementedError

    @property
    def uses_symbols(self) -> bool:
        """Whether its rules get observations: by default, if the space looks discrete."""
        space = self.observation_space
        continuous = isinstance(space, spaces.Box) and space.dtype.kind == "f"
        return not continuous or is_binary(space) or type(self)._encode is not Agent._encode

    def fresh_state(self, lanes: int) -> tuple[Any, Array]:
        """What `allocate` gives, checked."""
        made = self.allocate(lanes)
        if type(made) is not tuple or len(made) != 2:
            raise TypeError(f"allocate of {self.label} must return (state, weights)")
        state, weights = made
        if is_users(state):
            check_state(state, lanes, lambda count: self.allocate(count)[0])
            self._check_weights(state, weights, lanes)
        return state, weights

    def stray_action(self, index: int) -> ValueError:
        return ValueError(
            f"the rule `act` of {self.label} chose the action {index}, but actions run from 0 to "
            f"{self.action_count - 1}"
        )

    def act(self, obs: Any) -> int:
        """Choose an action."""
        if self._state is None:
            self._start()
        inbox, (act, _) = self._inbox, self._calls
        inbox.obs[0] = (
            obs if type(obs) is int and 0 <= obs < self._own_symbols else self._encode(obs)
        )
        act()
        index = inbox.action[0]
        if not 0 <= index < self.action_count:
            raise self.stray_action(index)
        return index + self._first_action

    def learn(self, transition: Transition) -> None:
        """Learn from one step."""
        if self._state is None:
            self._start()
        obs, action, reward, next_obs, terminated, truncated = transition
        try:
            index = operator.index(action) - self._first_action
        except TypeError:
            index = -1
        if not 0 <= index < self.action_count:
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        if not math.isfinite(reward):
            raise ValueError(f"{self.name} got the reward {reward}; rewards must be finite")
        own = self._own_symbols
        if not (type(obs) is type(next_obs) is int and 0 <= obs < own and 0 <= next_obs < own):
            obs, next_obs = self._encode(obs), self._encode(next_obs) if self._looks_ahead else 0
        self._inbox.feed(obs, index, reward, next_obs, terminated, truncated)

    def boost(self, learning: float, exploration: float) -> None:
        """Until the next call, learn `learning` times as fast, and explore more: from 0 to 1."""
        if not self.boostable:
            raise ValueError(f"{self.label} has no learning rate or exploration to boost")
        if self._state is None:
            self._start()
        self._steps.extra_learning[0] = checks.real("learning", learning, 0) - 1
        self._steps.extra_exploration[0] = checks.real("exploration", exploration, 0, 1)

    @property
    def weights(self) -> Array:
        """A copy of the weights. Assign to this to replace them."""
        if self._state is None:
            self._start()
        return self._steps.weights.reshape(self.weight_shape).copy()

    @weights.setter
    def weights(self, values: Array) -> None:
        values = np.asarray(values, np.float64)
        if values.shape != self.weight_shape or not np.isfinite(values).all():
            raise ValueError(f"weights must be finite, with shape {self.weight_shape}")
        if self._state is None:
            self._start()
        self._steps.weights[:, 0] = values.ravel()
        self._steps.rewrite[0] = True
        _, forget = self._calls
        forget()

    def _check_settings(self) -> None:
        """Check the observation space and the subclass's own settings."""

    def _encode(self, obs: Any) -> int:
        """Check an observation, and return its symbol for the rules."""
        return symbol_of(obs) if self._reads_symbols else 0

    def _access(self, rule_name: str) -> Access:
        own = (*CLOCK, *BOOSTS, "weights")
        if rule_name == "forget":
            return Access(("active", "time", "weights", "rewrite"))
        if rule_name.startswith("act"):
            return Access(own + ("obs",) * self.uses_symbols, ("action",))
        return Access((*own, *OUTCOME, "action") + SYMBOLS * self.uses_symbols)

    def _check_weights(self, state: Any, weights: Array, lanes: int) -> None:
        shape = math.prod(self.weight_shape), lanes
        if not isinstance(weights, np.ndarray) or (weights.shape, weights.dtype) != (shape, float):
            raise TypeError(
                f"allocate of {self.label} must return float64 weights of shape {shape}, for "
                f"[weight, lane]: its weight_shape is {self.weight_shape}"
            )
        kind = field_kinds(type(state)).get("stream")
        if kind not in LANE_AXES or state.stream.dtype != np.int64:
            raise TypeError(
                f"the state of {self.label} needs the field `stream: PerLane`, allocated as "
                "np.zeros(lanes, np.int64), which takes each run's seed"
            )
        # Otherwise the rules would learn in one place, and everything else would look in another.
        first = [array[:1] for _, array in lane_arrays(state)]
        ends = weights[:1, 0], weights[-1:, 0]
        if shape[0] > 1 and not all(any(np.shares_memory(a, b) for a in first) for b in ends):
            raise TypeError(
                f"the weights that allocate of {self.label} returns must be a view "
                "[weight, lane] of a PerLane or LanesLast field, such as "
                "`values.reshape(-1, lanes)` of a LanesLast one"
            )

    def _change_setting(self, name: str, value: Any) -> None:
        """Rebuild the state around the new value, and keep all that has been learned."""
        old, new = (object.__new__(type(self)) for _ in range(2))
        vars(old).update(vars(self), _state=None)
        vars(new).update(vars(old) | {name: value})
        old._start()
        new._start()
        for (array_name, learned), (_, fresh), (_, target) in zip(
            self._arrays(), old._arrays(), new._arrays(), strict=True
        ):
            if learned.shape != target.shape:
                super()._change_setting(name, value)
            holds_setting = array_name.split(".")[-1] == name or not np.array_equal(fresh, target)
            if not holds_setting:
                target[...] = learned
        for field_name in BOOSTS:
            getattr(new._steps, field_name)[:] = getattr(self._steps, field_name)
        vars(self).update(vars(new))

    def _start(self) -> None:
        self.__post_init__()
        state, weights = self.fresh_state(1)
        self._reads_symbols = self.uses_symbols
        seed = int(np.random.default_rng().integers(2**62)) if self.seed is None else self.seed
        seed_agent(state, 0, seed)
        act, learn = self._rules
        self._attach(state, weights, learn, act, "forget")

    def _description(self) -> dict[str, Any]:
        settings = self.settings
        for name in ("observation_space", "action_space"):
            settings[name] = described(settings[name])
        return {"settings": settings, "started": self._state is not None}

    def _resume(self, description: dict[str, Any]) -> None:
        if description["started"]:
            self._start()

    @classmethod
    def _from_description(cls, description: dict[str, Any]) -> Self:
        settings = dict(description["settings"])
        for name in ("observation_space", "action_space"):
            settings[name] = from_description(settings[name])
        return super()._from_description(description | {"settings": settings})


def seed_agent(state: Any, lane: int, seed: int) -> None:
    state.stream[lane] = stream(seed, Purpose.AGENT)
