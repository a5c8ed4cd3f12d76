"""Shortest routes by A*, on the hope that every cell not known to be a wall is free."""

from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.rules import PerLane, Scratch, rule
from switchmaze_agents.mapper.chart import CHANGED, DOUBTED, FIRM, Chart
from switchmaze_agents.mapper.heap import pop, push
from switchmaze_agents.mapper.sweep import NOWHERE, Sweep

#: The cost of entering a free cell. The others' small surcharges choose among equal lengths.
STEP = 256
UNKNOWN, CHANGEABLE_WALL, STEADY_WALL = STEP + 1, STEP + 2, STEP + 6
IMPASSABLE = 0
#: Moves kept of a longer route.
ROUTE_MOVES = 512
#: Routes stay within this many moves of the agent's reach: room to go round all that it has seen.
#: Without a bound, a search for a walled-in goal would flood the whole grid.
MARGIN = 5
# A heap item is (estimated cost, moves left, cell). Fewer moves left wins a tie.
CELL_BITS, MOVES_BITS = 22, 10


@rule
class Planner(NamedTuple):
    # Working space, by cell. An entry holds only if `reached_in` has the current search's number.
    search_number: Scratch
    reached_in: Scratch
    costs: Scratch  # -1 once expanded
    arrivals: Scratch  # the action that leads here
    heap: Scratch
    route: PerLane  # actions, the next one last
    moves_left: PerLane
    expected_cell: PerLane  # where the rest of the route begins
    target: PerLane
    reach: PerLane  # the farthest from the start that the agent has been, ignoring walls
    tie_order: PerLane  # flips these bits of the cell in a heap item
    hopeful: PerLane  # whether a route of this episode crossed a cell not known to be free

    @classmethod
    def allocate(cls, lanes: int, cells: int) -> Self:
        return cls(
            search_number=np.zeros(1, np.int64),
            reached_in=np.zeros(cells, np.int64),
            costs=np.zeros(cells, np.int32),
            arrivals=np.zeros(cells, np.int8),
            heap=np.zeros(4 * cells, np.int64),  # each neighbour pushes a cell at most once
            route=np.zeros((lanes, ROUTE_MOVES), np.int8),
            moves_left=np.zeros(lanes, np.int64),
            expected_cell=np.zeros(lanes, np.int64),
            target=np.zeros(lanes, np.int64),
            reach=np.zeros(lanes, np.int64),
            tie_order=np.zeros(lanes, np.int64),
            hopeful=np.zeros(lanes, bool),
        )

    def extend_reach(self, chart: Chart, lane: int, cell: int) -> None:
        self.reach[lane] = max(self.reach[lane], chart.moves_apart(chart.origin(), cell))

    def entry_cost(self, chart: Chart, lane: int, cell: int) -> int:
        evidence = chart.evidence[lane, cell] + chart.overlay[cell]
        if evidence < FIRM:
            return STEP if evidence < 0 else UNKNOWN
        if chart.overlay[cell] > 0 or not chart.marks[lane, cell] & DOUBTED:
            return IMPASSABLE
        return CHANGEABLE_WALL if chart.marks[lane, cell] & CHANGED else STEADY_WALL

    def route_holds(self, chart: Chart, lane: int, cell: int, target: int) -> bool:
        """Whether the route leads from `cell` to `target`, with no wall in its next moves."""
        left = self.moves_left[lane]
        if not left or self.expected_cell[lane] != cell or self.target[lane] != target:
            return False
        for index in range(left - 1, max(left - 3, -1), -1):  # the view shows no more than two
            cell = chart.moved(cell, self.route[lane, index])
            if self.entry_cost(chart, lane, cell) == IMPASSABLE:
                return False
        return True

    def next_move(self, chart: Chart, lane: int) -> int:
        self.moves_left[lane] -= 1
        action = self.route[lane, self.moves_left[lane]]
        self.expected_cell[lane] = chart.moved(self.expected_cell[lane], action)
        return action

    def plan_route(self, chart: Chart, sweep: Sweep, lane: int, source: int, target: int) -> bool:
        """Find a route to `target`, or if that is NOWHERE, to the nearest cell not ruled out."""
        self.search_number[0] += 1
        self.reached_in[source] = search = self.search_number[0]
        self.costs[source] = 0
        order = self.tie_order[lane]
        self.heap[0], size = source ^ order, 1
        while size:
            cell = (pop(self.heap, size) ^ order) & ((1 << CELL_BITS) - 1)
            size -= 1
            cost_here = int(self.costs[cell])
            if cost_here < 0:
                continue
            if cost_here and (
                cell == target or (target == NOWHERE and sweep.may_be_goal(lane, cell))
            ):
                self.keep_route(chart, lane, source, cell)
                self.target[lane] = target
                return True
            self.costs[cell] = -1
            if chart.moves_apart(chart.origin(), cell) > self.reach[lane] + MARGIN:
                continue
            for action in range(4):
                neighbour = chart.moved(cell, action)
                entry = self.entry_cost(chart, lane, neighbour)
                cost = cost_here + entry
                if entry == IMPASSABLE or (
                    self.reached_in[neighbour] == search and self.costs[neighbour] <= cost
                ):
                    continue
                self.reached_in[neighbour] = search
                self.costs[neighbour] = cost
                self.arrivals[neighbour] = action
                left = 0 if target == NOWHERE else chart.moves_apart(neighbour, target)
                rank = (cost + left * STEP) << MOVES_BITS | min(left, (1 << MOVES_BITS) - 1)
                push(self.heap, size, rank << CELL_BITS | (neighbour ^ order))
                size += 1
        return False

    def keep_route(self, chart: Chart, lane: int, source: int, end: int) -> None:
        length, cell = 0, end
        while cell != source:
            cell = chart.moved(cell, self.arrivals[cell] ^ 1)  # the opposite move
            length += 1
        self.hopeful[lane] |= self.costs[end] > length * STEP
        self.moves_left[lane] = min(length, ROUTE_MOVES)
        self.expected_cell[lane] = source
        for index in range(self.moves_left[lane] - length, self.moves_left[lane]):
            if index >= 0:
                self.route[lane, index] = self.arrivals[end]
            end = chart.moved(end, self.arrivals[end] ^ 1)
