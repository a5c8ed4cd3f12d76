"""A hash table of counts, in fixed memory."""

from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, Scratch, aligned_zeros, rule

#: The most that a field holds.
FULL = 2**31 - 1
#: A key lives within this many slots of its home.
PROBES = 8


@rule
def tag_of(key: int) -> int:
    """The high 31 of a key's 62 bits, which tell it from the others near its home."""
    return key >> 31


@rule
class Tally(NamedTuple):
    """Each record has the fields `tag` and `times`, which is 0 if it is free, and its owner's."""

    words: PerLane  # [lane, slot, field]
    records: Scratch  # the same memory, lane after lane

    @classmethod
    def allocate(cls, lanes: int, capacity: int, **fields: type) -> "Tally":
        """`capacity` is rounded up to a power of two."""
        record = np.dtype([("tag", np.int32), ("times", np.int32), *fields.items()], align=True)
        # The spare slots also keep the lanes' copies of a key from competing for one cache set.
        slots = (1 << (capacity - 1).bit_length()) + PROBES
        words = aligned_zeros((lanes, slots, record.itemsize // 4), np.int32)
        return cls(words, words.view((np.record, record)).reshape(-1))

    def home_of(self, lane: int, key: int) -> Any:
        """The first record in which to look for a well-mixed key, and where most keys are."""
        slots = self.words.shape[1]
        return np.uint32(lane * slots + (key & (slots - PROBES - 1)))

    def record_of(self, lane: int, key: int) -> Any:
        """Find a key. A new one gets a record of zeros, for which the least counted makes room."""
        home = self.home_of(lane, key)
        weakest = 0
        for probe in range(PROBES):
            record = self.records[home + probe]
            if record.tag == tag_of(key):
                return record
            if record.times < self.records[home + weakest].times:
                weakest = probe
            if not record.times:
                break
        self.free(lane, home + weakest - lane * self.words.shape[1])
        record = self.records[home + weakest]
        record.tag = tag_of(key)
        return record

    def free(self, lane: int, slot: int) -> None:
        for field in range(self.words.shape[2]):
            self.words[lane, slot, field] = 0

    def restart(self, lane: int) -> None:
        self.words[lane].fill(0)
