"""Running cycles with nobody looking: the watcher, the schedule and the services."""
