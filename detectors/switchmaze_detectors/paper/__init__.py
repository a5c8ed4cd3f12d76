"""Methods 0 to 3 of Yamamoto et al., with their band and angle."""
