"""The agent that maps the maze and plans on its map."""

from switchmaze_agents.mapper.agent import Mapper

__all__ = ["Mapper"]
