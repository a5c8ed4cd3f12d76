"""What a switch cost the agent, measured against the best policy."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_detectors.scoring.forgetting import forgetting_columns
from switchmaze_detectors.scoring.references import best_returns, best_steps, by_episode
from switchmaze_detectors.scoring.returns import return_columns, running_sums
from switchmaze_detectors.scoring.terms import Terms
from switchmaze_detectors.watching.history import RECENT_EPISODES, Episodes, History

Columns = dict[str, Any]
_WINDOW = np.ones(RECENT_EPISODES)


def recovery(history: History, terms: Terms, copies: int = 1) -> tuple[Columns, list[Columns]]:
    """The recovery columns of the run's row, and of each switch's."""
    if history.copies:
        return _over_copies(history.copies, len(history.switches), terms)
    episodes, maze, past = history.finished_episodes(), history.maze, history.past
    finished = len(episodes.lengths)
    unfinished = history.steps - int(history.episode_ends[-1] if finished else 0)
    run: Columns = {"final_episode_steps": _final_length(episodes.lengths, unfinished)}
    if finished and len(history.episode_returns):
        last = episodes.returns[-RECENT_EPISODES:].tolist()
        run["final_return"] = sum(last) / len(last)
    firsts = history.first_episodes()
    recent = past.recent.then(episodes) if past.recent else episodes
    if firsts and not past.switched:  # no figure needs the episodes long before the first switch
        kept = finished - firsts[0] + RECENT_EPISODES
        recent = Episodes(*[column[-kept:] for column in recent])
    earlier = len(recent.lengths) - finished
    last_phase = history.switches[-1].layout if history.switches else history.first_layout
    phases = np.concatenate((recent.layouts, (last_phase,)))
    starts = [first + earlier for first in firsts]
    best, optimum = (
        None if each is None else by_episode(each, phases, history, copies)
        for each in (best_steps(history), best_returns(history))
    )
    by_switch = return_columns(history, recent, starts, optimum)
    for index, figures in forgetting_columns(history, firsts).items():
        by_switch[index] |= figures
    target = terms.target_return
    if target is None and history.true_returns:
        target = history.reward_threshold
    if (on_target := _on_target(recent, best, target, terms)) is not None:
        for row, figures in zip(by_switch, _recoveries(on_target, starts), strict=True):
            row |= figures
    if maze is None or best is None:
        return run, by_switch

    # Luck may beat the best policy's mean, but an episode that missed the goal has saved nothing.
    excess = recent.lengths - best[:-1]
    if not recent.terminated.all():
        excess = np.where(recent.terminated, excess, np.maximum(excess, 0))
    # An unfinished last episode counts too, or an agent that is stuck for good would look perfect.
    overdue = max(unfinished - best[-1], 0.0)
    totals = running_sums(excess, (overdue,))
    for row, (first, stop) in zip(by_switch, pairwise([*starts, -1]), strict=True):
        row["excess_steps"] = totals.item(stop) - totals.item(first)
    if past.switched or not (firsts or maze.schedule.first_switch):
        since = 0  # it goes on from a switch, or like a control is never meant to have one
    elif firsts and history.switches[0].step < history.steps:
        since = firsts[0]
    else:
        return run, by_switch
    if since < finished or overdue:
        run["excess_steps"] = totals.item(-1) - totals.item(since + earlier)
        run["steps_counted"] = history.steps - int(history.episode_ends[since - 1] if since else 0)
        run["excess_share"] = run["excess_steps"] / run["steps_counted"]
    return run, by_switch


def _on_target(
    episodes: Episodes, best: Array | None, target: float | None, terms: Terms
) -> Array | None:
    """Whether the window of episodes that starts at each meets the target, if there is one."""
    if best is None and target is None:
        return None
    if len(episodes.lengths) < RECENT_EPISODES:
        return np.zeros(0, bool)
    if target is not None:
        return _window_sums(episodes.returns) / RECENT_EPISODES >= target
    assert best is not None
    quick = _window_sums(terms.recovery_factor * best[:-1] - episodes.lengths) >= 0
    return quick if episodes.terminated.all() else quick & (_window_sums(~episodes.terminated) == 0)


def _window_sums(values: Array) -> Array:
    return np.correlate(values, _WINDOW)


def _recoveries(on_target: Array, starts: list[int]) -> Iterator[Columns]:
    """For each switch: whether the agent was on target, and the episodes until it is again."""
    for start, stop in pairwise([*starts, len(on_target) + RECENT_EPISODES]):
        learned = start >= RECENT_EPISODES and on_target.item(start - RECENT_EPISODES)
        in_time = on_target[start : max(stop - RECENT_EPISODES + 1, 0)]
        recovered = learned and np.count_nonzero(in_time)
        yield {
            "learned": learned,
            "episodes_to_recover": int(in_time.argmax()) if recovered else None,
        }


def _final_length(lengths: Array, unfinished: int) -> float | None:
    """The mean of the last episodes, with the unfinished one only if it is already longer."""
    if not len(lengths):
        return None
    last = lengths[-RECENT_EPISODES:].tolist()
    if unfinished > sum(last) / len(last):
        last = [*last, unfinished][-RECENT_EPISODES:]
    return sum(last) / len(last)


def _over_copies(
    copies: Sequence[History], switch_count: int, terms: Terms
) -> tuple[Columns, list[Columns]]:
    """Totals over the copies. Their pooled episodes would not do: the quick ones finish first."""
    runs, by_copy = zip(*(recovery(copy, terms, len(copies)) for copy in copies), strict=True)
    run = _combined(runs, np.mean, "final_episode_steps", "final_return")
    if counted := [each for each in runs if "excess_steps" in each]:
        run["excess_steps"] = sum(each["excess_steps"] for each in counted)
        run["excess_share"] = run["excess_steps"] / sum(each["steps_counted"] for each in counted)
    by_switch: list[Columns] = [{} for _ in range(switch_count)]
    for index, total in enumerate(by_switch):
        rows = [each[index] for each in by_copy if index < len(each) and each[index]]
        total |= _combined(rows, np.mean, "return_before", "return_after")
        total |= _combined(rows, np.mean, "forgetting", "forgetting_steps")
        total |= _combined(rows, np.sum, "excess_steps", "regret", "episodes_counted")
        if counted := [row for row in rows if "return_mean" in row]:
            gained = sum(row["return_mean"] * row["episodes_counted"] for row in counted)
            total["return_mean"] = gained / total["episodes_counted"]
        if rows := [row for row in rows if "learned" in row]:
            episodes = [row["episodes_to_recover"] for row in rows]
            recovered = len(rows) == len(copies) and None not in episodes
            total["learned"] = all(row["learned"] for row in rows)
            total["episodes_to_recover"] = sum(episodes) if recovered else None
    return run, by_switch


def _combined(rows: Sequence[Columns], combine: Any, *names: str) -> Columns:
    known = {name: [row[name] for row in rows if row.get(name) is not None] for name in names}
    return {name: combine(values).item() for name, values in known.items() if values}
