"""Does an experiment's runs, on any workers."""
