"""Change detectors, and fair scores for them."""

from switchmaze_detectors.auto import Auto
from switchmaze_detectors.contract import check_detector
from switchmaze_detectors.detector import AnyDetector, Detector
from switchmaze_detectors.oracle import Oracle
from switchmaze_detectors.overdue import Overdue
from switchmaze_detectors.paper.episode_angle import EpisodeAngle
from switchmaze_detectors.paper.episode_length import EpisodeLength
from switchmaze_detectors.paper.step_angle import StepAngle, StepAngleLinear
from switchmaze_detectors.paper.weight_variance import WeightVariance
from switchmaze_detectors.river_adapter import River
from switchmaze_detectors.scoring.plotting import plot
from switchmaze_detectors.scoring.score import score
from switchmaze_detectors.surprise import Surprise
from switchmaze_detectors.watching.history import Alarms, History
from switchmaze_detectors.watching.replaying import replay
from switchmaze_detectors.watching.vector_wrapper import VectorDetectorWrapper
from switchmaze_detectors.watching.wrapper import DetectorWrapper
from switchmaze_detectors.weight_cusum import WeightCusum

#: The built-in detectors, by their names in experiment files and tables.
DETECTORS: dict[str, type[Detector]] = {
    kind.name: kind
    for kind in (
        EpisodeLength,
        WeightVariance,
        EpisodeAngle,
        StepAngle,
        StepAngleLinear,
        Surprise,
        Overdue,
        WeightCusum,
        Auto,
        Oracle,
    )
}

__all__ = [
    "DETECTORS",
    "Alarms",
    "AnyDetector",
    "Auto",
    "Detector",
    "DetectorWrapper",
    "EpisodeAngle",
    "EpisodeLength",
    "History",
    "Oracle",
    "Overdue",
    "River",
    "StepAngle",
    "StepAngleLinear",
    "Surprise",
    "VectorDetectorWrapper",
    "WeightCusum",
    "WeightVariance",
    "check_detector",
    "plot",
    "replay",
    "score",
]
