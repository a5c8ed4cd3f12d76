"""The plain loop and the compiled one."""
