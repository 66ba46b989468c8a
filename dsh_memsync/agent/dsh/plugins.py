"""Finds the Node plugins that have our tools' names, and the settings that they run with."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsh_memsync.agent.dsh import patch
from dsh_memsync.agent.tools import FAMILIES
from dsh_memsync.config.load import as_typed, read_text
from dsh_memsync.errors import ConfigError

PATCH_FILE = "cordis.patch.yml"

# By package name: the id of its row, and the family of our tools that it clashes with.
_KNOWN = {
    "dsh-memory-github": ("dsh-memory-github", "memory"),
    "dsh-mm": ("local-memory", "topics"),
    "dsh-notebook": ("dsh-notebook", "notebook"),
    "dsh-core-memory": ("dsh-core-memory", "memory"),
}
_BY_ROW_ID = {row_id: package for package, (row_id, _) in _KNOWN.items()}


@dataclass(frozen=True)
class Plugin:
    package: str
    row_id: str
    settings: dict[str, Any]
    """As typed."""
    is_loaded: bool
    """False when it has been uninstalled, and only its settings are left."""

    @property
    def tools(self) -> list[str]:
        return [tool.name for tool in FAMILIES[_KNOWN[self.package][1]]]


def read_json(file: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_text(file) or "{}")
    except ValueError as error:
        raise ConfigError(f"{file} is not valid JSON: {error}. Correct it, then run this again.") from None
    return found if isinstance(found, dict) else {}


def _package(name: str) -> str | None:
    """A name can have a scope, or be a path into the package."""
    return next((part for part in name.replace("\\", "/").split("/") if part in _KNOWN), None)


def _rows(file: Path) -> list[patch.Row]:
    return [one for row in patch.rows(read_text(file), file) for one in patch.with_members(row)]


def _bundled(profile: Path) -> Iterator[tuple[str, patch.Row]]:
    """The package and the row of each such bundle that the profile loads."""
    for bundle in read_json(profile / "package.json").get("dsh", {}).get("profile", {}).get("bundles", []):
        if package := _package(bundle):
            own = _rows(profile / "node_modules" / bundle / PATCH_FILE)
            yield package, next((row for row in own if _package(patch.text_of(row, "name"))), {})


def _in_profile(profile: Path | None, home_rows: list[patch.Row]) -> Iterator[Plugin]:
    """DSH layers the bundles, the profile's patch and the home's. A later `config` replaces the whole."""
    packages, merged, loaded = {}, {}, set()
    for package, row in _bundled(profile) if profile else ():
        row_id = patch.text_of(row, "id") or _KNOWN[package][0]
        packages[row_id], merged[row_id] = package, row
        loaded.add(row_id)
    for row in [*(_rows(profile / PATCH_FILE) if profile else ()), *home_rows]:
        row_id = patch.text_of(row, "id")
        merged[row_id] = merged.get(row_id, {}) | row
        if named := _package(patch.text_of(row, "name")) if "name" in row else _BY_ROW_ID.get(row_id):
            packages[row_id] = named
    for row_id, package in packages.items():
        if not patch.is_set(merged[row_id], "disabled"):
            given = patch.fields(merged[row_id].get("config"))
            settings = {key: as_typed(node) for key, node in given.items()}
            yield Plugin(package, row_id, settings, row_id in loaded or patch.INSERTED in merged[row_id])


def find_plugins(home: Path) -> list[Plugin]:
    """Those that are turned on in some profile. dsh-memory-github comes first."""
    home_rows = _rows(home / PATCH_FILE)
    profiles = sorted(path for path in (home / "profiles").glob("*") if path.is_dir())
    found = [plugin for profile in (*profiles, None) for plugin in _in_profile(profile, home_rows)]
    return sorted(found, key=lambda plugin: list(_KNOWN).index(plugin.package))
