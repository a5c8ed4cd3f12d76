"""`replay`: detectors over recorded experience."""

from collections.abc import Callable, Sequence
from typing import Any

from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.logs.reading import steps_of
from switchmaze_detectors.watching.history import History
from switchmaze_detectors.watching.recorder import Recorder
from switchmaze_detectors.watching.truth import Source

_PROGRESS_STEPS = 4096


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
    steps, recorder = steps_of(transitions), Recorder(detectors, trace=trace)
    recorder.begin([Source(lambda name: None)], [{}], seeded=False)
    for transition, switched in steps:
        recorder.step(transition, {"switched": switched}, None)
        if on_progress is not None and recorder.steps % _PROGRESS_STEPS == 0:
            on_progress(recorder.steps)
    if not recorder.steps:
        raise ValueError("there are no transitions to replay")
    return recorder.histories()[0]
