"""A results folder: its rows, its derived tables and its files."""
