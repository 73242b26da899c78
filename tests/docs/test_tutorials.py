"""Follows each tutorial as a reader would: saves its files, and types its commands."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import needs, sshd
from support.commands import BENCHFLEET
from support.lab import Lab

_BLOCK = re.compile(r"([^\n]*)\n\n```(console|python)\n(.*?)```", re.DOTALL)
_KEEPS_RUNNING = re.compile(r"benchfleet (serve|dashboard)\b")
# A command that a reader leaves running is waited for until it prints what the page shows last.
_PRELUDE = """
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
await() { until grep -qsF -- "$1" "$2"; do kill -0 $! || exit 1; sleep 0.2; done; }
"""


class Tutorial:
    def __init__(self, name, folder):
        self.folder, self.steps, self.lines, self.files = folder, [], [_PRELUDE], {}
        text = (needs.REPOSITORY / f"docs/tutorials/{name}.md").read_text()
        for lead, kind, code in _BLOCK.findall(text):
            if kind == "python":
                self._save(re.search(r"`(\S+)`:$", lead)[1], code)
            else:
                for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                    self._type(*step.strip().split("\n"))

    def _save(self, file, code):
        if file in self.files:  # The code is one function, which replaces that of its name.
            start = re.escape(code.partition("(")[0])
            code, count = re.subn(rf"{start}\(.*\n(    .*\n)+", code, self.files[file])
            assert count == 1
        self.files[file] = code
        self.lines.append(f"printf %s {shlex.quote(code)} > {file}")

    def _type(self, command, *shown):
        if command == "echo $?":
            self.steps[-1]["statuses"] = shown
            return
        log = self.folder / f"step-{len(self.steps)}"
        statuses = ("0", "4") if " compare " in command else ("0",)  # Here, both machines are one.
        self.steps.append({"shown": shown, "statuses": statuses, "log": log})
        if _KEEPS_RUNNING.match(command):
            last = max(re.findall(r"[A-Za-z -]+", shown[-1].partition(" (")[0]), key=len)
            self.lines += [f"{command} > {log} 2>&1 &", f"await {shlex.quote(last)} {log}"]
        else:
            self.lines.append(f"{command} > {log} 2>&1")
        self.lines.append(f"echo $? > {log}.status")

    def follow(self, prefix=None):
        """Return what each command printed, having checked its exit status."""
        (self.folder / "reader").mkdir()
        identity = {"NAME": "T", "EMAIL": "t@example.invalid"}
        variables = os.environ | {"PATH": f"{Path(BENCHFLEET).parent}:{os.environ['PATH']}"}
        variables |= {
            f"GIT_{who}_{key}": value
            for who in ("AUTHOR", "COMMITTER")
            for key, value in identity.items()
        }
        variables["BROWSER"] = "true"
        # In a network of its own, the usual ports are free.
        script = [
            *(prefix or needs.namespaces()),
            "timeout",
            "900",
            "bash",
            "-c",
            "\n".join(self.lines),
        ]
        subprocess.run(script, cwd=self.folder / "reader", env=variables, check=False)
        for step in self.steps:
            printed, status = step["log"].read_text(), step["log"].with_suffix(".status")
            assert status.exists() and status.read_text().strip() in step["statuses"], printed
            for line in step["shown"]:
                if line.startswith(("case ", "name ", "check ", "headline ")):  # A table's heading.
                    assert re.search(".*".join(map(re.escape, line.split())), printed), printed
        return "\n".join(step["log"].read_text() for step in self.steps)


@pytest.mark.full
def test_gate_my_project(tmp_path):
    printed = Tutorial("gate-my-project", tmp_path).follow()
    assert re.search(r"python/bench_keywords +regressed", printed)
    assert re.search(r"drop_stop_words \(words.py:\d\).*changed in this diff", printed)


@pytest.mark.full
def test_compare_two_machines(tmp_path):
    printed = Tutorial("compare-two-machines", tmp_path).follow()
    assert re.search(r"f64 peak +[\d.]+ [GT]FLOP/s.* [\d.]+ [GT]FLOP/s", printed)
    assert re.search(r"matmul/peak/f32 .*% to .*%", printed)


@pytest.mark.full
def test_set_up_a_lab(tmp_path, home, monkeypatch):
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as lab:
        monkeypatch.setenv("PATH", sshd.client(tmp_path))
        with (tmp_path / "ssh/config").open("a") as config:
            for name in ("alpha", "beta"):
                address = sshd.SshHost(lab, name).host.address
                config.write(f"Host {name}\nHostName {address}\nUser {sshd.USER}\n")
        sshd.fetch_agent()  # The server's namespace has no route to an index.
        printed = Tutorial("set-up-a-lab", tmp_path).follow(lab.head.prefix)
    assert all(
        re.search(rf"bandwidth/read/16KiB +{node} .*B/s", printed) for node in ("alpha", "beta")
    )
    assert re.search(r"beta +online .* rack=a", printed)


def test_the_readme_shows_the_tutorials_output():
    (shown,) = re.findall(
        r"```console\n(.*?)```", (needs.REPOSITORY / "README.md").read_text(), re.DOTALL
    )
    assert shown in (needs.REPOSITORY / "docs/tutorials/gate-my-project.md").read_text()
