"""How any rule runs and is saved. Nothing here knows of mazes."""
