"""The public surfaces of benchfleet. Each has a file in a release's record."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

from releases.surfaces import (
    action,
    bisect_command,
    catalog_commands,
    dashboard,
    environment,
    fleet_commands,
    history_commands,
    http_routes,
    machine_commands,
    options,
    project_commands,
    python_api,
    stored_commands,
)


@dataclass(frozen=True)
class Surface:
    look: Callable[[], dict]
    varying: dict[str, str] = field(default_factory=dict)  # The placeholder of each such field.

    def observe(self, folder):
        """Return what benchfleet does now, working in an empty folder with a new database."""
        with contextlib.chdir(folder), mock.patch.dict(os.environ):
            for name in ("BENCHFLEET_DASHBOARD", "BENCHFLEET_WEBHOOK", "GITHUB_STEP_SUMMARY"):
                os.environ.pop(name, None)
            os.environ["BENCHFLEET_DB"] = f"sqlite:///{folder}/new.db"
            return self.look()


# The SQL views are not listed, because they are observed once for each kind of database.
SURFACES = {
    "action": Surface(action.observe),
    "dashboard": Surface(dashboard.observe),
    "environment": Surface(environment.observe),
    "http_routes": Surface(http_routes.observe),
    "options": Surface(options.observe),
    "python_api": Surface(python_api.observe, python_api.VARYING),
    "bisect_command": Surface(bisect_command.observe, bisect_command.VARYING),
    "catalog_commands": Surface(catalog_commands.observe),
    "fleet_commands": Surface(fleet_commands.observe, fleet_commands.VARYING),
    "history_commands": Surface(history_commands.observe, history_commands.VARYING),
    "machine_commands": Surface(machine_commands.observe, machine_commands.VARYING),
    "project_commands": Surface(project_commands.observe, project_commands.VARYING),
    "stored_commands": Surface(stored_commands.observe, stored_commands.VARYING),
}
