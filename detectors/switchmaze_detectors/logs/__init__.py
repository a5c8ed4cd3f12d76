"""Recorded experience, in files."""
