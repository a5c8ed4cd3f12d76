"""A binary min-heap of integers in the front of an array, since rules cannot use `heapq`."""

from gym_switchmaze.rules import Array, rule


@rule
def push(heap: Array, size: int, item: int) -> None:
    """Add to a heap of `size` items."""
    hole = size
    while hole and heap[(hole - 1) >> 1] > item:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = item


@rule
def pop(heap: Array, size: int) -> int:
    """Remove and return the least of `size` items."""
    least, last = heap[0], heap[size - 1]
    hole, child = 0, 1
    while child < size - 1:
        child += heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = last
    return least
