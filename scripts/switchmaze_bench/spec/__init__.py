"""From an experiment file to checked settings and parts."""
