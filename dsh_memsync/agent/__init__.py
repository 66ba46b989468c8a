"""What an agent sees: the tool table."""
