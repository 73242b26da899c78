"""What keeps an installed agent running: the user's systemd, launchd, or else nothing."""

import os
import plistlib
import pwd
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.service.installation import Installation

_UNIT = """[Unit]
Description=benchfleet agent {name}
# Other machines may share this home folder.
ConditionHost={host}
StartLimitIntervalSec=0

[Service]
Environment={path}
ExecStart={command}
Restart=always
RestartSec=30
KillMode=mixed

[Install]
WantedBy=default.target
"""
_MAC_TOOLS = "/opt/homebrew/bin:/opt/homebrew/sbin:/usr/local/bin:/usr/local/go/bin"


def start(agent: Installation) -> str | None:
    """Start the agent. If it will not start again after a reboot, return why."""
    if sys.platform == "darwin":
        return _start_by_launchd(agent)
    if obstacle := obstacle_to_systemd():
        with agent.log.open("a") as log:
            how = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            subprocess.Popen(agent.command, start_new_session=True, **how)  # type: ignore[call-overload]
        return obstacle
    (unit := _unit_file(agent)).parent.mkdir(parents=True, exist_ok=True)
    command = " ".join(_quoted(word).replace("$", "$$") for word in agent.command)
    path = _quoted(f"PATH={os.environ['PATH']}")
    unit.write_text(
        _UNIT.format(name=agent.name, host=socket.gethostname(), path=path, command=command)
    )
    _require("systemctl", "--user", "daemon-reload")
    _require("systemctl", "--user", "enable", "--now", unit.name)
    return None


def stop(agent: Installation) -> None:
    """Stop the agent, however it was started, and see that nothing starts it again."""
    if (unit := _unit_file(agent)).exists():
        _try("systemctl", "--user", "disable", "--now", unit.name)
        unit.unlink()
        _try("systemctl", "--user", "daemon-reload")
    if (plist := _plist_file(agent)).exists():
        for domain in ("gui", "user"):
            _try("launchctl", "bootout", f"{domain}/{os.getuid()}/{plist.stem}")
        plist.unlink()
    if process := agent.process():
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            if psutil.wait_procs([process], timeout=20)[1]:
                process.kill()  # Ray's daemons end with it.


def is_managed(agent: Installation) -> bool:
    return _unit_file(agent).exists() or _plist_file(agent).exists()


def obstacle_to_systemd() -> str | None:
    """Turn lingering on, without which systemd would end the agent when the user logs out."""
    user = pwd.getpwuid(os.getuid()).pw_name
    if refusal := _try("systemctl", "--user", "show-environment"):
        return f"{user} has no systemd there ({refusal})"
    if not Path("/var/lib/systemd/linger", user).exists() and (
        refusal := _try("loginctl", "--no-ask-password", "enable-linger", user)
    ):
        advice = f"run `sudo loginctl enable-linger {user}` there, and add the node again"
        return f"systemd refuses lingering ({refusal}): {advice}"
    return None


def _start_by_launchd(agent: Installation) -> str | None:
    has_desktop = not _try("launchctl", "print", f"gui/{os.getuid()}")
    (plist := _plist_file(agent)).parent.mkdir(parents=True, exist_ok=True)
    job = {
        "Label": plist.stem,
        "ProgramArguments": ["/usr/bin/caffeinate", "-i", *agent.command],  # It keeps a Mac awake.
        "EnvironmentVariables": {"PATH": f"{_MAC_TOOLS}:{os.environ['PATH']}"},
        "ProcessType": "Interactive",  # Otherwise it is kept to the efficiency cores.
        "LimitLoadToSessionType": "Aqua" if has_desktop else "Background",
        "KeepAlive": True,
        "ThrottleInterval": 30,
    }
    plist.write_bytes(plistlib.dumps(job))
    domain = f"{'gui' if has_desktop else 'user'}/{os.getuid()}"
    _require("launchctl", "bootstrap", domain, str(plist))
    return "launchd starts it only when its user logs in: turn on automatic login"


def _unit_file(agent: Installation) -> Path:
    return Path.home() / f".config/systemd/user/benchfleet-agent-{agent.name}.service"


def _plist_file(agent: Installation) -> Path:
    return Path.home() / f"Library/LaunchAgents/benchfleet.agent.{agent.name}.plist"


def _quoted(word: str) -> str:
    """Return a word as a unit file takes it."""
    return '"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))


def _try(*command: str) -> str | None:
    """Run a command, and return why it failed."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        return f"{command[0]} is not installed"
    return (" ".join(done.stderr.split()) or f"{command[0]} failed") if done.returncode else None


def _require(*command: str) -> None:
    if refusal := _try(*command):
        raise BenchfleetError(f"`{' '.join(command)}` failed: {refusal}")
