"""What an AI agent can do with the memory."""
