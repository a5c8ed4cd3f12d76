"""Feeds one `auto` or `surprise` from all the copies of a world, so that they pool their evidence.

Copies need not switch together. So an alarm leaves all but the copy that raised it with the old
model, and each moves quietly to the new one when the old one finds that it has changed too.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.steps import Steps
from gym_switchmaze.runtime.symbols import Fractional, exact_symbol_of, symbol_of
from switchmaze_detectors.auto import Auto
from switchmaze_detectors.detector import updates_by_rule
from switchmaze_detectors.discrete.model import BETS, Model, Trails
from switchmaze_detectors.discrete.sums import MOST_WINNINGS
from switchmaze_detectors.surprise import Surprise
from switchmaze_detectors.watching.feeds import Lanes, Raised, VectorStep


class Finding(NamedTuple):
    copy: int
    age: int  # or 0, if it is no news
    sure: bool


@rule
class Members(NamedTuple):
    """The copies that feed one discrete model."""

    feeding: Array
    trails: Trails
    blame: Array  # [copy, bet]: its winnings since that sum began to rise
    risen: Array  # by bet: that onset
    finding: Array

    def update(self, model: Model, steps: Steps) -> None:
        for copy in range(len(self.feeding)):
            if not self.feeding[copy]:
                continue
            verdict = model.step(0, self.trails, steps, copy)
            for bet in range(BETS):
                if model.sums.level[0, bet] > 1:
                    if model.sums.onset[0, bet] != self.risen[bet]:
                        self.risen[bet], self.blame[:, bet] = model.sums.onset[0, bet], 0.0
                    self.blame[copy, bet] += min(model.sums.rows[0].bets[bet], MOST_WINNINGS**2) - 1
            if (verdict.age or verdict.sure) and not self.finding[2]:
                self.finding[0] = self.blame[:, verdict.bet].argmax()
                self.finding[1], self.finding[2] = max(self.finding[1], verdict.age), verdict.sure
                self.finding[3] = 1


class Cohort:
    """A detector, and the copies that are taken to be in its world."""

    def __init__(self, detector: Surprise, lanes: Lanes, belonging: Array) -> None:
        self.detector, self.belonging, count = detector, belonging, len(belonging)
        self.members = members = Members(
            belonging.copy(),
            Trails.allocate(count),
            np.zeros((count, BETS)),
            np.zeros(BETS),
            np.zeros(4, np.int64),
        )
        self._update = bind(Members.update, Pinned(members), Pinned(detector._state), lanes.pinned)
        self._found = members.finding.data

    def count(self) -> Finding | None:
        self._update()
        if not self._found[3]:
            return None
        copy, age, sure, _ = self._found.tolist()
        self.members.finding[:] = 0
        return Finding(copy, age, bool(sure))

    def predict(self, step: VectorStep, time: int) -> Finding | None:
        dynamics: Any = self.detector._dynamics  # type: ignore[attr-defined]
        copies, found = self.members.feeding.nonzero()[0], None
        dynamics.serve(len(self.belonging))
        for copy in copies.tolist():
            age, sure = dynamics.see(step.transition(copy), time, copy)
            if age or sure:
                found = Finding(dynamics.culprit(copies), max(age, found.age if found else 0), sure)
        return found

    def clear(self, forget: bool) -> None:
        model, dynamics = self.detector._state, getattr(self.detector, "_dynamics", None)
        model.restart(0) if forget else model.sums.clear(0)
        if dynamics is not None:
            dynamics.restart() if forget else dynamics.clear()


class CrowdFeed:
    def __init__(self, detector: Surprise, count: int) -> None:
        if detector._state is None:
            detector._start(0)
        self.fed: Any = detector
        self._fractions = False
        self.lanes = Lanes(count, self._symbol_of if isinstance(detector, Auto) else symbol_of)
        self.lanes.uses_symbols = True
        self._present = Cohort(detector, self.lanes, np.ones(count, bool))
        self._cohorts = [self._present]
        self._idle = False

    @staticmethod
    def suits(detector: Any) -> bool:
        return updates_by_rule(detector) and isinstance(detector, Surprise)

    def tell_of_switch(self, lane: int) -> None:
        """It never sees the truth."""

    def abandon_episode(self, lane: int) -> None:
        for cohort in self._cohorts:
            cohort.members.trails.started[lane] = False

    def update(self, step: VectorStep, weights: Any) -> Raised:
        clock = self.fed._inbox.time
        clock[0] += 1
        if step.idle or self._idle:
            self._idle = bool(step.idle)
            for cohort in self._cohorts:
                cohort.members.feeding[:] = cohort.belonging
                cohort.members.feeding[[*step.idle]] = False
        continuous, undecided = getattr(self.fed, "_continuous", False), False
        if not continuous:
            self.lanes.load(step, clock[0])
            if self._fractions:
                self._fractions = False
                for copy in self._present.members.feeding.nonzero()[0].tolist():
                    undecided |= self.fed.note_fractions(step.transition(copy))
                if self.fed._continuous:  # what counting made of its first steps no longer holds
                    self._present.belonging[:], self._cohorts, self._idle = (
                        True,
                        [self._present],
                        True,
                    )
        raised = []
        for cohort in self._cohorts[::-1]:
            found = cohort.predict(step, clock[0]) if continuous else cohort.count()
            if found and cohort is self._present and found.age and not undecided:
                raised.append((found.copy, found.age))
                if not continuous:
                    obs, action, _, next_obs, *_ = step.transition(found.copy)
                    values = obs, action, next_obs
                    self.fed.note_values(values, map(exact_symbol_of, values))
                self.fed._note_alarm(found.age)
            if found and found.sure:
                self._move(found.copy, cohort)
        return raised

    def _move(self, copy: int, cohort: Cohort) -> None:
        present = self._present
        if cohort is present:
            former = Cohort(deepcopy(self.fed), self.lanes, np.ones_like(present.belonging))
            former.members.trails.started[:] = True
            present.belonging[:] = False
            present.clear(forget=True)
        else:
            former = cohort
        former.clear(forget=False)
        former.belonging[copy], present.belonging[copy] = False, True
        present.members.trails.started[copy] = True
        self._cohorts = [present, former] if former.belonging.any() else [present]
        self._idle = True  # so that `feeding` is renewed

    def _symbol_of(self, value: Any) -> int:
        try:
            return symbol_of(value)
        except Fractional:
            self._fractions = True
            return exact_symbol_of(value)
