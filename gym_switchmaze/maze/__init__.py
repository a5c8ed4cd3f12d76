"""What one maze is: its walls, views and routes."""
