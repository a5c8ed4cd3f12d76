"""Agents, reactions to alarms, and the loops that train them."""

from switchmaze_agents.agent import Agent, AnyAgent
from switchmaze_agents.contract import check_agent
from switchmaze_agents.dyna import DynaQ, DynaQPlus
from switchmaze_agents.mapper import Mapper
from switchmaze_agents.policy_search import PolicySearch
from switchmaze_agents.random_agent import RandomAgent
from switchmaze_agents.reactions.boost import Boost
from switchmaze_agents.reactions.reaction import AnyReaction, Reaction
from switchmaze_agents.reactions.recall import Recall
from switchmaze_agents.reactions.shrink import Reset, Shrink
from switchmaze_agents.sga import SGA
from switchmaze_agents.tabular import QLearning, Sarsa
from switchmaze_agents.training.compiled_loop import train_many
from switchmaze_agents.training.plain_loop import train

#: The built-in agents and reactions, by their names in experiment files and tables.
AGENTS: dict[str, type[Agent]] = {
    kind.name: kind for kind in (SGA, Sarsa, QLearning, DynaQ, DynaQPlus, Mapper, RandomAgent)
}
REACTIONS: dict[str, type[Reaction]] = {kind.name: kind for kind in (Reset, Shrink, Boost, Recall)}

__all__ = [
    "AGENTS",
    "REACTIONS",
    "SGA",
    "Agent",
    "AnyAgent",
    "AnyReaction",
    "Boost",
    "DynaQ",
    "DynaQPlus",
    "Mapper",
    "PolicySearch",
    "QLearning",
    "RandomAgent",
    "Reaction",
    "Recall",
    "Reset",
    "Sarsa",
    "Shrink",
    "check_agent",
    "train",
    "train_many",
]
