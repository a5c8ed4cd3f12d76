"""What the subcommands do, other than `run`, `report` and `generalize`."""
