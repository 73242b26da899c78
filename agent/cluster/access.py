"""The environment that keeps a Ray process quiet, and lets it into one cluster."""

from dataclasses import dataclass
from pathlib import Path

NAME_LABEL = "benchfleet-node"  # A Ray node with this label measures, under that name.

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Otherwise Ray finds its own address by routing toward a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_grpc_enable_http_proxy": "0",
}


@dataclass(frozen=True)
class Access:
    token_file: Path

    def environment(self) -> dict[str, str]:
        """Ray reads some of these as it is imported."""
        return _QUIET | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(self.token_file)}
