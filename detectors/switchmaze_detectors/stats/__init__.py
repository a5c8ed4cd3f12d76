"""Small statistics from which our detectors are built."""
