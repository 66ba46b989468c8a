"""One Markdown memory for a person's AI agents on all their devices. Every submodule is internal."""

__version__ = "0.1.0"
__all__ = ["__version__"]
