"""The maze's schedule on any Gymnasium env."""

from gym_switchmaze.switching.wrapper import Switching

__all__ = ["Switching"]
