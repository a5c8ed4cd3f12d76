"""`auto`: the recommended detector."""

from switchmaze_detectors.surprise import Surprise


class Auto(Surprise):
    """The recommended detector."""

    name = "auto"
