"""Runs detectors beside one or many copies of an env, and records each copy's `History`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import add
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Settings, Transition
from gym_switchmaze.engine.copies import Copies
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.switching.outline import Outline
from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.logs.writing import LogWriter
from switchmaze_detectors.watching.crowd import CrowdFeed
from switchmaze_detectors.watching.feeds import BlockFeed, Lanes, ObjectFeed, VectorStep
from switchmaze_detectors.watching.history import Alarms, History, alarms_of, distinct_labels
from switchmaze_detectors.watching.ownership import Claim, checked_detectors
from switchmaze_detectors.watching.pooling import AlarmPool, SwitchPool, pooled
from switchmaze_detectors.watching.trace import Trace, Tracer
from switchmaze_detectors.watching.truth import NS_GYM, Info, Source, Truth


class Skipped(NamedTuple):
    """Steps that a recorder has not seen, and the episodes that ended in them."""

    steps: int
    ends: Array  # counted from the first of those steps, as 1
    returns: Array
    terminated: Array
    open_return: float


class _Copy:
    """One copy's record, in its own steps."""

    def __init__(self, detector_count: int) -> None:
        self.truth = Truth()
        self.skipped = 0  # calls of a vector env that it spent on resets
        self.ends: list[int] = []
        self.returns: list[float] = []
        self.terminated: list[bool] = []
        self.ages: list[dict[int, int]] = [{} for _ in range(detector_count)]  # by alarm step


class Recorder:
    """Call `begin` after the env's first reset, and then pass on every step and reset.

    `step` and `step_all` return the change's estimated age by the label of each detector that has
    news. Alarms that several copies raise about one change count as one. Copies are `in_step` if
    none is ever idle.
    """

    def __init__(
        self,
        detectors: Sequence[AnyDetector],
        count: int = 1,
        reaction: Any = None,
        labels: Sequence[str] | None = None,
        in_step: bool = True,
        trace: bool = False,
        log: LogWriter | None = None,
    ) -> None:
        self.detectors = checked_detectors(detectors)
        self.labels = distinct_labels(self.detectors) if labels is None else labels
        self.uses_weights = any(getattr(each, "uses_weights", True) for each in self.detectors)
        #: Each copy's steps so far, with any idle calls, and all their finished episodes.
        self.steps = self.episodes = 0
        self.switches = SwitchPool()
        self.lanes: Lanes | None = None
        self._feeds = [self._feed_for(each, count, in_step) for each in self.detectors]
        #: What shows each detector's statistic: for copies watched apart, that of copy 0.
        self.shown = {
            label: feed.fed or feed
            for label, feed in zip(self.labels, self._feeds, strict=True)
            if hasattr(feed.fed or feed, "statistic") and hasattr(feed.fed or feed, "threshold")
        }
        self._tracers = {label: Tracer() for label in self.shown} if trace else {}
        self._log = log
        self._pools = [AlarmPool() for _ in self.detectors]
        self._skipped = 0
        #: The copy that raised each detector's latest news.
        self.raisers: dict[str, int] = {}
        self._copies = [_Copy(len(self.detectors)) for _ in range(count)]
        self._returns = [0.0] * count
        self._reaction = reaction
        self._told = False  # whether the lanes hold word of a switch
        self._claim = Claim([*(feed.fed for feed in self._feeds), reaction])

    def begin(self, sources: Sequence[Source], infos: Sequence[Info], seeded: bool) -> None:
        """Take up copies that are new, or that may have been reset or used elsewhere."""
        if seeded and not self.steps:
            self._claim.warn_of_memories()
        self._claim.renew()
        for lane, (copy, source) in enumerate(zip(self._copies, sources, strict=True)):
            if self.steps:
                self._abandon_episode(lane)
            if copy.truth.begin(source, infos[lane], self._now(lane), len(copy.ends)):
                self._note_switch(lane)

    def reset(self, info: Info, lane: int = 0) -> None:
        if self._claim.lost:
            self._claim.renew()
        self._abandon_episode(lane)
        self._look(lane, info, False)

    def step(
        self, transition: Transition, info: Info, weights: Any, seen: bool = False
    ) -> dict[str, int]:
        """One step of a lone copy, which the detectors may have `seen` already."""
        if self._claim.lost:
            raise self._claim.error()
        truth = self._copies[0].truth
        may_tell = truth.has_keeper or "switched" in info or NS_GYM in info
        if may_tell and truth.look(info, self.steps, self.episodes, True):
            self._note_switch(0)
        self.steps += 1
        self._returns[0] += transition.reward
        if transition.terminated or transition.truncated:
            self._end_episode(0, transition.terminated)
        news: dict[str, int] = {}
        if self.detectors and not seen:
            for index, detector in enumerate(self.detectors):
                if detector.update(transition, weights):
                    self._note_alarm(index, 0, getattr(detector, "change_age", 1), news)
        if self._tracers:
            self._trace()
        if self._log is not None:
            self._log.write(transition, self._told)
            self._told = False
        return news

    @property
    def open_return(self) -> float:
        """A lone copy's rewards so far in its running episode."""
        return self._returns[0]

    def can_skip(self) -> bool:
        """Whether a lone copy's next steps may be left for `catch_up`."""
        return (
            not (self._claim.lost or self._tracers or self._log)
            and self._copies[0].truth.is_current()
        )

    def catch_up(self, skipped: Skipped, last: Transition, ages: dict[int, int]) -> dict[str, int]:
        """As `step`, after steps that the detectors took elsewhere, in which nothing switched.

        Only the `last` may have met a change, or raised alarms: their `ages`, by detector.
        """
        copy = self._copies[0]
        copy.ends += (skipped.ends + self.steps).tolist()
        copy.returns += skipped.returns.tolist()
        copy.terminated += skipped.terminated.tolist()
        self.steps += skipped.steps
        self.episodes += len(skipped.ends)
        self._returns[0] = skipped.open_return
        news = self.step(last, {}, None, seen=True)
        for index, age in ages.items():
            self._note_alarm(index, 0, age, news)
        return news

    def step_all(self, step: VectorStep, weights: Any) -> dict[str, int]:
        """One step of every copy, and the resets of those whose episodes it ended."""
        if self._claim.lost:
            raise self._claim.error()
        if not math.isfinite(sum(step.rewards)):
            raise ValueError(f"the env gave the rewards {step.rewards}; rewards must be finite")
        for lane, info in enumerate(() if step.quiet else step.infos):
            self._look(lane, info, lane not in step.idle)
        self.steps += 1
        for lane in step.idle:
            self._copies[lane].skipped += 1
            self._skipped += 1
        self._returns = list(map(add, self._returns, step.rewards))
        for lane, ending in step.endings.items():
            self._end_episode(lane, ending.terminated)
        news: dict[str, int] = {}
        if self.lanes is not None:
            self.lanes.load(step, self.steps)
        for index, feed in enumerate(self._feeds):
            for lane, age in feed.update(step, weights):
                self._note_alarm(index, lane, age, news, isinstance(feed, CrowdFeed))
        if self._tracers:
            self._trace()
        if self._told and self.lanes is not None:
            self.lanes.steps.switched[:] = self._told = False
        for lane, ending in () if step.quiet else step.endings.items():
            if ending.reset_info is not None:
                self._look(lane, ending.reset_info, False)
        return news

    def read_from(self, copies: Copies | None) -> None:
        """Take the steps straight from these copies of the maze, if any."""
        for lanes in {getattr(each, "lanes", None) for each in (self, *self._feeds)} - {None}:
            lanes.read_from(copies)  # type: ignore[union-attr]

    def check_settings(self) -> None:
        for feed in self._feeds:
            if isinstance(feed, BlockFeed):
                feed.check_settings()

    def settle(self, sources: Sequence[Source]) -> None:
        """Complete the truth. Call it before reading histories, while the env is still open."""
        for copy, source in zip(self._copies, sources, strict=True):
            copy.truth.settle(source, self.steps - copy.skipped)

    def histories(self, **labels: Any) -> list[History]:
        """Each copy's history, with its own alarms and timed in its own steps."""
        reaction = label_of(self._reaction) if self._reaction else "none"
        histories = []
        for copy, open_return in zip(self._copies, self._returns, strict=True):
            truth, ends = copy.truth, np.array(copy.ends, np.int64)
            history = History(
                self.steps - copy.skipped,
                self._alarms(copy.ages, ends, self.steps - copy.skipped),
                tuple(truth.switches),
                ends,
                np.array(copy.returns, np.float64),
                truth.settings if isinstance(truth.settings, Settings) else None,
                truth.first_phase,
                outline=truth.settings if isinstance(truth.settings, Outline) else None,
                open_return=open_return,
                traces=self._traces() if len(self._copies) == 1 else {},
                true_returns=truth.true_returns,
                reward_threshold=truth.reward_threshold,
                episode_terminated=np.array(copy.terminated, bool),
                floorless=frozenset(truth.floorless),
                past=truth.past,
                reaction=reaction,
                **labels,
            )
            histories.append(history)
        return histories

    def pooled_history(self, copies: Sequence[History]) -> History:
        """All the copies as one run. Alarms that their histories alone have are kept."""
        count, alarms = len(copies), {}
        for label, (steps, onsets, tests) in copies[0].alarms.items():
            tests = None if tests is None else tests * count
            alarms[label] = Alarms(steps * count, (onsets - 1) * count + 1, tests)
        for label, pool in zip(self.labels, self._pools, strict=True):
            steps, ages = np.array([*pool.alarms], np.int64).reshape(-1, 2).T
            own: list[Any] = [copy.alarms[label].tests for copy in copies]
            tests = None if own[0] is None else np.sort(np.concatenate(own)) * count
            alarms[label] = Alarms(steps, steps + 1 - ages * count, tests)
        return replace(pooled(copies, self.switches, alarms), traces=self._traces())

    def _trace(self) -> None:
        for label, tracer in self._tracers.items():
            tracer.add(self._timestep(), self.shown[label].statistic, self.shown[label].threshold)

    def _traces(self) -> dict[str, Trace]:
        return {label: tracer.trace() for label, tracer in self._tracers.items()}

    def _feed_for(self, detector: Any, count: int, in_step: bool) -> Any:
        if count > 1 and CrowdFeed.suits(detector):
            return CrowdFeed(detector, count)
        if count > 1 and in_step and BlockFeed.suits(detector):
            self.lanes = self.lanes or Lanes(count)
            return BlockFeed(detector, self.lanes)
        return ObjectFeed(detector, count)

    def _now(self, lane: int) -> int:
        return self.steps - self._copies[lane].skipped

    def _timestep(self) -> int:
        return self.steps * len(self._copies) - self._skipped

    def _alarms(self, ages: Sequence[dict[int, int]], ends: Any, steps: int) -> dict[str, Alarms]:
        return {
            label: alarms_of(detector, list(raised), list(raised.values()), ends, steps)
            for label, detector, raised in zip(self.labels, self.detectors, ages, strict=True)
        }

    def _look(self, lane: int, info: Info, stepping: bool) -> None:
        copy = self._copies[lane]
        if copy.truth.look(info, self.steps - copy.skipped, len(copy.ends), stepping):
            self._note_switch(lane)

    def _note_switch(self, lane: int) -> None:
        self.switches.add(lane, self._copies[lane].truth.switches, self._timestep(), self.episodes)
        self._told = True
        for feed in self._feeds:
            feed.tell_of_switch(lane)

    def _note_alarm(
        self, index: int, lane: int, age: Any, news: dict[str, int], for_all: bool = False
    ) -> None:
        age, pool, label = max(int(age or 0), 1), self._pools[index], self.labels[index]
        for each in range(len(self._copies)) if for_all else [lane]:
            self._copies[each].ages[index][self._now(each)] = age
        copy = self._copies[lane]
        if for_all or pool.is_news(lane, self.steps, age, copy.ends, copy.skipped):
            pool.alarms.append((self._timestep(), age))
            news[label], self.raisers[label] = age, lane

    def _abandon_episode(self, lane: int) -> None:
        ends = self._copies[lane].ends
        if self._now(lane) > (ends[-1] if ends else 0):
            self._end_episode(lane, False)
        for feed in self._feeds:
            feed.abandon_episode(lane)

    def _end_episode(self, lane: int, terminated: bool) -> None:
        copy = self._copies[lane]
        copy.ends.append(self.steps - copy.skipped)
        copy.returns.append(self._returns[lane])
        copy.terminated.append(terminated)
        self._returns[lane] = 0.0
        self.episodes += 1
