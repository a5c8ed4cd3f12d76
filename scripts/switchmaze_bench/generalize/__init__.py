"""`switchmaze generalize`: Yamane and Yamauchi's comparison of path finders on unseen maps."""

from switchmaze_bench.generalize.command import run

__all__ = ["run"]
