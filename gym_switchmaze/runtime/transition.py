"""One step of experience: all that agents and detectors learn from."""

from typing import Any, NamedTuple


class Transition(NamedTuple):
    """One step of experience, in the order of Gymnasium's results.

    Attributes
    ----------
    obs, action
        What the agent saw, and what it did.
    reward, next_obs
        What followed. At an episode's end, `next_obs` is its last observation.
    terminated, truncated
        Whether the episode reached a final state, or was cut short.

    Examples
    --------
    >>> Transition(obs=0, action=3, reward=1.0, next_obs=1, terminated=True, truncated=False).reward
    1.0

    References
    ----------
    docs/agents.md.
    """

    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
