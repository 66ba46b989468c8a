"""The table of routes."""

from dsh_memsync.web.routes import files, history, jobs, keeping, lists, notes, settings, state, sync

PREFIX = "/api/local-memory/"
ROUTES = tuple(
    route
    for module in (state, files, lists, notes, history, sync, settings, jobs, keeping)
    for route in module.ROUTES
)
