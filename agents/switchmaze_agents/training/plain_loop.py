"""`train`: the plain Gymnasium loop, for any env, agent and detectors."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext

import gymnasium as gym

from gym_switchmaze import Transition
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.runtime.symbols import owned
from switchmaze_agents.agent import AnyAgent
from switchmaze_agents.reactions.reaction import AnyReaction, checked_reaction, notify
from switchmaze_agents.training.sprints import Sprints
from switchmaze_detectors import AnyDetector, History
from switchmaze_detectors.logs.writing import LogWriter
from switchmaze_detectors.watching.history import Past
from switchmaze_detectors.watching.recorder import Recorder
from switchmaze_detectors.watching.truth import Source

# The attribute in which an env carries what a later `train` needs to be scored as this one's tail.
_LEFT_OFF = "_switchmaze_past"
_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple's class


def train(
    env: gym.Env,
    agent: AnyAgent,
    detectors: Sequence[AnyDetector] = (),
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    reaction: AnyReaction | None = None,
    on_alarm: Callable[[str, int], None] | None = None,
    trace: bool = False,
    log: str | os.PathLike[str] | None = None,
) -> History:
    """Train for that many `episodes` or `steps`, whichever comes first.

    `seed` goes to the env's first reset; the agent has its own. Any alarm sets off the `reaction`,
    and calls `on_alarm(detector_label, step)`. `trace` keeps the detectors' statistics, for `plot`.
    `log` names a new CSV file for every transition, which `replay` reads.

    On a `gym.make` maze with built-in parts, most steps run compiled, with the same results.
    """
    episodes, steps = run_limits(episodes, steps)
    with nullcontext() if log is None else closing(LogWriter(log)) as writer:
        recorder = Recorder(detectors, reaction=checked_reaction(reaction), trace=trace, log=writer)
        obs, info = env.reset(seed=seed)
        recorder.begin([Source.of(env)], [info], seeded=seed is not None)
        past = _past_of(env) if seed is None else None
        notify(reaction, "start", agent)
        obs, weights = owned(obs), None
        sprints = Sprints(env, agent, reaction, recorder, episodes, steps)
        while True:
            if recorder.steps >= sprints.due and (last := sprints.run(obs)):
                transition, alarmed = last
                *_, next_obs, terminated, truncated = transition
            else:
                action = agent.act(obs)
                taken = action if type(action) is int else owned(action)
                next_obs, reward, terminated, truncated, info = env.step(action)
                next_obs = next_obs if type(next_obs) is int else owned(next_obs)
                fields = obs, taken, float(reward), next_obs, terminated, truncated
                transition = _new_tuple(Transition, fields)
                agent.learn(transition)
                if recorder.uses_weights:
                    weights = getattr(agent, "weights", None)
                alarmed = recorder.step(transition, info, weights)
            if alarmed and on_alarm is not None:
                for label in alarmed:
                    on_alarm(label, recorder.steps)
                sprints.check_again()
            if reaction is not None:
                reaction.update(transition, max(alarmed.values(), default=0), agent)
            if recorder.episodes == episodes or recorder.steps == steps:
                break
            if terminated or truncated:
                next_obs, info = env.reset()
                next_obs = owned(next_obs)
                recorder.reset(info)
            obs = next_obs
    notify(reaction, "stop", agent)
    recorder.settle([Source.of(env)])
    (history,) = recorder.histories(seed=seed, agent=label_of(agent))
    if past is not None:
        history.past = past._replace(clock=history.past.clock)
    setattr(env.unwrapped, _LEFT_OFF, (_steps_of(env), history.as_past()))
    return history


def _past_of(env: gym.Env) -> Past | None:
    """What an earlier `train` on this env left, unless the env has moved on since."""
    steps, past = getattr(env.unwrapped, _LEFT_OFF, (None, None))
    return past if steps == _steps_of(env) else None


def _steps_of(env: gym.Env) -> int | None:
    keeper = Source.of(env).keeper
    return keeper and keeper.steps


def run_limits(episodes: int | None, steps: int | None) -> tuple[int, int]:
    if episodes is None and steps is None:
        raise ValueError("say how long to train, with episodes= or steps=")
    return (
        checks.LARGEST if episodes is None else checks.whole("episodes", episodes, 1),
        checks.LARGEST if steps is None else checks.whole("steps", steps, 1),
    )
