"""What changes and when: the env's keywords, checked and resolved."""
