"""The test for worlds whose observations repeat. docs/discrete.md gives the method."""
