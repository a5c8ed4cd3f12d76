"""Runs detectors beside an env, and records what happened."""
