"""Shows results: on the terminal, in figures and on a page."""
