"""`replay`: detectors over recorded experience."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import jit
from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.logs.player import Player
from switchmaze_detectors.logs.reading import pieces_of
from switchmaze_detectors.logs.stretch import Stretch, at
from switchmaze_detectors.logs.table import Step
from switchmaze_detectors.watching.history import History
from switchmaze_detectors.watching.recorder import Recorder, Skipped
from switchmaze_detectors.watching.truth import Source

_PROGRESS_STEPS = 4096
#: Fewer steps in a row are quicker one by one.
_FEWEST_PLAYED = 32


def replay(
    detectors: Sequence[AnyDetector],
    transitions: Any,
    *,
    trace: bool = False,
    on_progress: Callable[[int], None] | None = None,
) -> History:
    """Run detectors over recorded steps. They raise the alarms that they would have raised live.

    `transitions` is a `Transition` of arrays with time first, an iterable of transitions, a Minari
    dataset, or the path of a CSV log, a .npz file or a Minari dataset. A log has no weights.
    `trace` keeps the statistics for `plot`, and `on_progress` is told the steps so far.

    >>> from gym_switchmaze import Transition
    >>> from switchmaze_detectors import Auto
    >>> zeros, after = [0] * 9001, [1] * 9000 + [0]
    >>> log = Transition(zeros, zeros, zeros, after, zeros, zeros)
    >>> replay([Auto()], log).alarms["auto"].steps.tolist()
    [9001]
    """
    pieces, run = pieces_of(transitions), _Replay(detectors, trace, on_progress)
    for piece in pieces:
        if isinstance(piece, Stretch):
            run.take_stretch(piece)
        else:
            run.take_steps([piece])
    if not run.recorder.steps:
        raise ValueError("there are no transitions to replay")
    return run.recorder.histories()[0]


class _Replay:
    def __init__(
        self,
        detectors: Sequence[AnyDetector],
        trace: bool,
        on_progress: Callable[[int], None] | None,
    ) -> None:
        self.recorder = Recorder(detectors, trace=trace)
        self.recorder.begin([Source(lambda name: None)], [{}], seeded=False)
        self._trace, self._on_progress = trace, on_progress
        self._report_at = _PROGRESS_STEPS
        self._player: Player | None = None

    def take_steps(self, steps: Iterable[Step]) -> None:
        for transition, switched in steps:
            self.recorder.step(transition, {"switched": switched}, None)
            self._report()

    def take_stretch(self, stretch: Stretch) -> None:
        """Play it compiled where that gives the same, and else step by step."""
        if not self.recorder.steps:  # the first step starts the detectors
            self.take_steps(stretch.steps(0, 1))
            stretch = Stretch(*at(stretch, slice(1, None)))
        count, start = len(stretch.reward), 0
        # The steps that must go through `update`, and the end.
        stops = {count}
        if stretch.switched is not None:
            stops.update(stretch.switched.nonzero()[0].tolist())
        if count < _FEWEST_PLAYED * len(stops) or (player := self._loaded(stretch)) is None:
            self.take_steps(stretch.steps())
            return
        for stop in sorted(stops):
            if start < stop:
                self._record(stretch, start, player.play(start, stop), stop)
            self.take_steps(stretch.steps(stop, stop + 1))
            start = stop + 1

    def _loaded(self, stretch: Stretch) -> Player | None:
        detectors = self.recorder.detectors
        if self._trace or not all(map(Player.suits, detectors)):
            return None
        self._player = self._player or Player(detectors)
        return self._player if self._player.load(stretch) else None

    def _record(
        self, stretch: Stretch, start: int, ages: dict[int, dict[int, int]], stop: int
    ) -> None:
        """Tell the recorder of steps that were played, up to each alarm in turn."""
        for last in sorted({*ages, stop - 1}):
            ((transition, _),) = stretch.steps(last, last + 1)
            skipped = _skipped(stretch, slice(start, last), self.recorder.open_return)
            self.recorder.catch_up(skipped, transition, ages.get(last, {}))
            start = last + 1
        self._report()

    def _report(self) -> None:
        while self._on_progress is not None and self.recorder.steps >= self._report_at:
            self._on_progress(self._report_at)
            self._report_at += _PROGRESS_STEPS


def _skipped(stretch: Stretch, span: slice, open_return: float) -> Skipped:
    terminated = stretch.terminated[span]
    ends = (terminated | stretch.truncated[span]).nonzero()[0] + 1
    returns = np.append(open_return, np.zeros(len(ends)))
    jit(add_rewards)(np.array(stretch.reward[span], float), ends, returns)
    return Skipped(len(terminated), ends, returns[:-1], terminated[ends - 1], returns.item(-1))


@rule
def add_rewards(rewards: Array, ends: Array, returns: Array) -> None:
    """Unlike NumPy's sums, it adds in order, and so rounds as a live run does."""
    for episode in range(len(returns)):
        start = ends[episode - 1] if episode else 0
        total = returns[episode]
        for step in range(start, ends[episode] if episode < len(ends) else len(rewards)):
            total += rewards[step]
        returns[episode] = total
