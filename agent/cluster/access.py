"""The environment that keeps a Ray process quiet, and lets it into one cluster."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.errors import BadInput

NAME_LABEL = "benchfleet-node"  # A Ray node with this label measures, under that name.
VERSION_LABEL = "benchfleet-coordinator"  # On the coordinator's own Ray node.

TLS_FILES = ("ca.crt", "node.crt", "node.key")
_TLS_VARIABLES = ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY")
# A token that starts so is never sent in clear, whatever the other end pretends to be.
_TLS_ONLY = "bfn_"
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Otherwise Ray finds its own address by routing toward a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_grpc_enable_http_proxy": "0",
    "RAY_worker_niceness": "0",  # By default, Ray's workers run at nice 15.
}


def inherited_environment() -> dict[str, str]:
    """Return this process's variables, less other clusters' settings, passwords and tokens."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "PGPASS"))
        and name not in ("BENCHFLEET_DB", "BENCHFLEET_TOKEN")
    }


@dataclass(frozen=True)
class Access:
    token_file: Path
    tls_folder: Path | None = None

    def write_token(self, token: str | None = None) -> None:
        """Create the token file, which only its owner can read. The default token is random."""
        try:
            self.token_file.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.token_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise BadInput(
                f"cannot write the token file {self.token_file}: {error.strerror}"
            ) from None
        with os.fdopen(descriptor, "w") as file:
            print(token or _TLS_ONLY + secrets.token_hex(32), file=file)

    def token(self) -> bytes:
        return self.token_file.read_bytes().strip()

    def is_for_tls_only(self) -> bool:
        return self.token().startswith(_TLS_ONLY.encode())

    def check(self) -> None:
        tls = [self.tls_folder / name for name in TLS_FILES] if self.tls_folder else []
        for path in (self.token_file, *tls):
            try:
                if not path.read_bytes().strip():
                    raise BadInput(f"{path} is empty")
            except OSError as error:
                raise BadInput(f"cannot read {path}: {error.strerror}") from None

    def environment(self) -> dict[str, str]:
        """Return Ray's variables. Set them before importing Ray, which reads some then."""
        variables = _RAY_SETTINGS | {"RAY_AUTH_TOKEN_PATH": str(self.token_file.absolute())}
        if self.tls_folder:
            files = (str(self.tls_folder.absolute() / name) for name in TLS_FILES)
            variables |= dict(zip(_TLS_VARIABLES, files, strict=True))
        return variables | {"RAY_USE_TLS": "1" if self.tls_folder else "0"}
