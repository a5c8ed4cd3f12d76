"""`train`: the plain Gymnasium loop, for any env, agent and detectors."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from gym_switchmaze import Transition
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.part import label_of
from switchmaze_agents.agent import AnyAgent
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_detectors import AnyDetector, History
from switchmaze_detectors.watching.monitor import Monitor


def train(
    env: gym.Env,
    agent: AnyAgent,
    detectors: Sequence[AnyDetector] = (),
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    reaction: Reaction | None = None,
    on_alarm: Callable[[str, int], None] | None = None,
) -> History:
    """Train for that many `episodes` or `steps`, whichever comes first.

    `seed` goes to the env's first reset; the agent has its own. Any alarm sets off the `reaction`,
    and calls `on_alarm(detector_label, step)`.
    """
    episodes_left, steps = run_limits(episodes, steps)
    obs, info = env.reset(seed=seed)
    monitor = Monitor(env, detectors)
    if reaction is not None:
        reaction.start(agent)
    weights: Any = None
    while True:
        if info.get("switched"):
            monitor.note_switch(info)
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        if info.get("switched"):
            monitor.note_switch(info)
        transition = Transition(obs, action, float(reward), next_obs, terminated, truncated)
        agent.learn(transition)
        if monitor.uses_weights:
            weights = getattr(agent, "weights", None)
        alarmed = monitor.observe(transition, weights)
        if alarmed and on_alarm is not None:
            for label in alarmed:
                on_alarm(label, monitor.steps)
        if reaction is not None:
            reaction.update(transition, max(alarmed.values(), default=0), agent)
        ended = terminated or truncated
        if ended:
            episodes_left -= 1
        if episodes_left == 0 or monitor.steps == steps:
            return monitor.history(seed=seed, **run_labels(agent, reaction))
        obs, info = env.reset() if ended else (next_obs, {})


def run_limits(episodes: int | None, steps: int | None) -> tuple[int, int]:
    if episodes is None and steps is None:
        raise ValueError("say how long to train, with episodes= or steps=")
    return (
        checks.LARGEST if episodes is None else checks.whole("episodes", episodes, 1),
        checks.LARGEST if steps is None else checks.whole("steps", steps, 1),
    )


def run_labels(agent: object, reaction: object) -> dict[str, Any]:
    return {"agent": label_of(agent), "reaction": label_of(reaction) if reaction else "none"}
