"""Keeping the daemon running, with one file for each system's service manager."""
