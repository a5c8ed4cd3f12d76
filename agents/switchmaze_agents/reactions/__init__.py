"""What an agent does about an alarm."""
