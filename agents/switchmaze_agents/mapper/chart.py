"""The map: for each cell, the evidence that it is a wall.

The grid is a square with the start at its centre, numbered row by row. Cell numbers wrap round, so
no walk can leave the arrays. Evidence is in log-odds, positive for a wall.
"""

from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.maze.geometry import MOVES, NEIGHBOURS
from gym_switchmaze.rules import Array, PerLane, Scratch, rule

#: Units of evidence in one natural log-odds.
NAT = 8
#: From this much evidence on, a cell counts as known.
FIRM = 36
#: No more is kept, so that a few views can overturn any cell.
MOST = 48

# A cell's marks: what it was last known as, whether that ever changed, and whether it is in doubt.
WALL, FREE, CHANGED, DOUBTED = 1, 2, 4, 8
#: It changed since walls were last doubted, so the next doubt spares it.
FRESH = 16


@rule
class Chart(NamedTuple):
    side_bits: int  # the grid's side is two to this power
    move_offsets: Array
    view_offsets: Array
    # Views whose place is still uncertain, laid over the map. Zero between uses, so lanes share it.
    overlay: Scratch
    evidence: PerLane
    marks: PerLane

    @classmethod
    def allocate(cls, lanes: int, side_bits: int) -> Self:
        side = 1 << side_bits
        return cls(
            side_bits,
            np.array(MOVES) @ (side, 1),
            np.array(NEIGHBOURS) @ (side, 1),
            np.zeros(side**2, np.int16),
            np.zeros((lanes, side**2), np.int8),
            np.zeros((lanes, side**2), np.uint8),
        )

    def origin(self) -> int:
        return (len(self.overlay) + (1 << self.side_bits)) >> 1

    def moved(self, cell: int, action: int) -> int:
        return (cell + self.move_offsets[action]) & (len(self.overlay) - 1)

    def viewed(self, cell: int, bit: int) -> int:
        return (cell + self.view_offsets[bit]) & (len(self.overlay) - 1)

    def moves_apart(self, first: int, second: int) -> int:
        """The length of the shortest path if there were no walls."""
        rows = (first >> self.side_bits) - (second >> self.side_bits)
        return abs(rows) + abs(first - second - (rows << self.side_bits))

    def lay_over(self, cell: int, view: int, weight: int) -> None:
        """Add a view from `cell` to the overlay. The opposite weight takes it off again."""
        self.overlay[cell] -= weight
        for bit in range(8):
            self.overlay[self.viewed(cell, bit)] += weight if view >> bit & 1 else -weight

    def record(self, lane: int, cell: int, view: int, weight: int) -> int:
        """Add a view from `cell` to the map for good. Counts the known cells that changed."""
        changed = int(self.add_evidence(lane, cell, -weight))
        for bit in range(8):
            signed = weight if view >> bit & 1 else -weight
            changed += self.add_evidence(lane, self.viewed(cell, bit), signed)
        return changed

    def add_evidence(self, lane: int, cell: int, weight: int) -> bool:
        evidence = min(max(int(self.evidence[lane, cell]) + weight, -MOST), MOST)
        self.evidence[lane, cell] = evidence
        marks = int(self.marks[lane, cell]) & ~DOUBTED
        changed = False
        if abs(evidence) >= FIRM:
            known, opposite = (WALL, FREE) if evidence > 0 else (FREE, WALL)
            changed = marks & opposite != 0
            marks = marks & ~opposite | known | (CHANGED | FRESH if changed else 0)
        self.marks[lane, cell] = marks
        return changed

    def wipe(self, lane: int) -> None:
        for cell in range(len(self.overlay)):
            self.evidence[lane, cell] = self.marks[lane, cell] = 0

    def doubt(self, lane: int, having: int) -> None:
        """Let plans cross the walls that have these marks, until they are seen again."""
        marks = self.marks[lane]
        for cell in range(len(marks)):
            doubted = DOUBTED if marks[cell] & (having | FRESH) == having else 0
            marks[cell] = int(marks[cell]) & ~FRESH | doubted
