"""The step rule, and its lanes."""
