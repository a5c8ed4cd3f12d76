"""The test for worlds whose observations do not repeat. docs/continuous.md gives the method."""
