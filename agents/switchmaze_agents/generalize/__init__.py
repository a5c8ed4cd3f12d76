"""Yamane and Yamauchi's path finders, which plan on unseen maps. See docs/generalization.md."""

from switchmaze_agents.generalize.driver import PlannerAgent
from switchmaze_agents.generalize.maps import TrainingSets, random_problems, training_sets
from switchmaze_agents.generalize.methods import Iima, QLearningPlanner, SarsaPlanner, Yamane
from switchmaze_agents.generalize.planner import Planner
from switchmaze_agents.generalize.task import Route

#: The planners, by their names in tables.
PLANNERS: dict[str, type[Planner]] = {
    kind.name: kind for kind in (QLearningPlanner, SarsaPlanner, Iima, Yamane)
}

__all__ = [
    "PLANNERS",
    "Iima",
    "Planner",
    "PlannerAgent",
    "QLearningPlanner",
    "Route",
    "SarsaPlanner",
    "TrainingSets",
    "Yamane",
    "random_problems",
    "training_sets",
]
