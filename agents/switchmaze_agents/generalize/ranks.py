"""What the second net sees of a cell's action values. Ranks carry over to other map sizes."""

import numpy as np

from gym_switchmaze.rules import Array

#: The four actions' ranks for each rank code. Rank 0 is the best.
RANKS = np.arange(256)[:, None] >> 2 * np.arange(4) & 3


def rank_codes(q: Array) -> Array:
    """For `q[..., action]`: two bits an action, which count the actions that are better."""
    codes = np.zeros(q.shape[:-1], np.uint8)
    for action in range(4):
        for other in range(4):
            codes += (q[..., other] > q[..., action]) * np.uint8(4**action)
    return codes
