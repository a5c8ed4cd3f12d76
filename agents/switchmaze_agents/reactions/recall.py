"""`recall`: a library of policies, chosen by how well each one's world predicts the present."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.symbols import Fractional
from switchmaze_agents.reactions.continuous import ContinuousRecall
from switchmaze_agents.reactions.discrete import RecallState
from switchmaze_agents.reactions.migration import Inherited, renamed
from switchmaze_agents.reactions.networks import shape_of
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.reactions.remedy import Remedy, remedy_for
from switchmaze_detectors.continuous.dynamics import Shape

#: A trial lasts at least this many steps for each further copy of the env, so that its goals are
#: not just those of episodes that were nearly over.
LEAST_COPY_STEPS = 100


@dataclass(eq=False, kw_only=True)
class Recall(Reaction):
    """Restores the policy of a world that it has met, from a library of at most `capacity`.

    It is the reaction to start with, for any agent with weights and any observations. In a new
    world the policy carries over whole, unless it no longer works. Then, or if it later gets
    stuck, it is cut back and its learning is boosted for a while.

    Parameters
    ----------
    capacity
        Worlds in the library. A new one takes the place of that unused for longest.
    keep
        The fraction of its weights that a policy keeps when cut back. By default it is 0.4, or
        nothing for a table of values and `policy-search`, whose choices scaling would not alter.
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
    After RL-CD (da Silva et al. 2006); docs/reactions.md gives the method.
    """

    name = "recall"
    uses_symbols = pools_copies = True

    capacity: int = 7
    keep: float | None = None
    trial_steps: int = 400
    _continuous: ClassVar[Any] = None
    _inherited: ClassVar[Any] = None

    def __post_init__(self) -> None:
        self.capacity = checks.whole("capacity", self.capacity, 1, 1000)
        self.keep = None if self.keep is None else checks.real("keep", self.keep, 0, 1)
        self.trial_steps = checks.whole("trial_steps", self.trial_steps, 1)

    def remedy(self, agent: Any) -> Remedy:
        """How hard it cuts back and boosts this agent."""
        remedy = remedy_for(agent)
        return remedy if self.keep is None else remedy._replace(keep=self.keep)

    def allocate(self, lanes: int, weight_count: int) -> RecallState:
        return RecallState.allocate(lanes, self.capacity, weight_count)

    def adapt(self, state: RecallState, agent: Any) -> None:
        state.library.fading.remedy[:] = self.remedy(agent).record()
        copies = getattr(agent, "env_copies", 1)
        # One step cannot both open and close a trial, since each may shelve a policy.
        state.trial_steps[0] = max(self.trial_steps, LEAST_COPY_STEPS * (copies - 1), 2)

    def _feed(self, transition: Transition) -> None:
        if self._continuous is None:
            try:
                if self._inherited is not None:
                    self._inherited.hand_over(self._state.contexts, transition)
                super()._feed(transition)
                return
            except Fractional:
                self._turn_continuous(shape_of(transition))
        self._continuous.see(transition, self._copy)

    def _turn_continuous(self, shape: Shape) -> None:
        vars(self)["_continuous"] = ContinuousRecall(shape, self._state, self._steps)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        for part in filter(None, (self._continuous, self._inherited)):
            yield from part.arrays()

    def _attributes(self) -> dict[str, Any]:
        fed = "_continuous", "_inherited"
        return {key: value for key, value in super()._attributes().items() if key not in fed}

    def _description(self) -> dict[str, Any]:
        shape = self._continuous and self._continuous.shape
        return super()._description() | {"shape": shape, "inherited": bool(self._inherited)}

    def _resume(self, description: dict[str, Any]) -> None:
        super()._resume(description)
        if description.get("shape"):
            self._turn_continuous(Shape(*description["shape"]))
        if self._state is not None and (description.get("format") == 1 or description["inherited"]):
            vars(self)["_inherited"] = Inherited(self._state.contexts)

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        return dict(self._arrays()) | renamed(arrays) if arrays else arrays
