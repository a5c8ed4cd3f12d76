"""A hash table of counts, in fixed memory."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule

#: The first two columns of a row. A table's owner names any others.
KEY, COUNT = 0, 1
#: A key lives within this many slots of its home.
PROBES = 8


@rule
class Tally(NamedTuple):
    rows: PerLane  # [lane, slot, column]; a count of 0 marks a free slot

    @classmethod
    def allocate(cls, lanes: int, capacity: int, columns: int) -> "Tally":
        """`capacity` is rounded up to a power of two."""
        return cls(np.zeros((lanes, 1 << (capacity - 1).bit_length(), columns), np.int64))

    def slot_of(self, lane: int, key: int) -> int:
        """Find a well-mixed key. A new one gets a row of zeros, evicting the least counted."""
        mask = self.rows.shape[1] - 1
        weakest = key & mask
        if self.rows[lane, weakest, KEY] == key:
            return weakest
        for probe in range(PROBES):
            slot = (key + probe) & mask
            if self.rows[lane, slot, KEY] == key:
                return slot
            if self.rows[lane, slot, COUNT] < self.rows[lane, weakest, COUNT]:
                weakest = slot
            if not self.rows[lane, slot, COUNT]:
                break
        self.free(lane, weakest)
        self.rows[lane, weakest, KEY] = key
        return weakest

    def free(self, lane: int, slot: int) -> None:
        for column in range(self.rows.shape[2]):
            self.rows[lane, slot, column] = 0

    def restart(self, lane: int) -> None:
        for slot in range(self.rows.shape[1]):
            self.free(lane, slot)
