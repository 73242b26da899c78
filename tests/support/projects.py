"""Real git repositories, and commands run in them."""

import contextlib
import json
import shutil
import subprocess

from support import needs
from support.in_process import benchfleet

# Its values come from a file, so that a verdict does not depend on the machine's mood.
FIXED = """project = "demo"
{top}
[[suite]]
name = "fixed"
kind = "report"
command = "cp values.csv {{output}}"
"""


def values(**cases):
    return "case,value,unit\n" + "".join(f'"{name}",{value},s\n' for name, value in cases.items())


def fixed(top="", rest="", **cases):
    return {"benchfleet.toml": FIXED.format(top=top) + rest, "values.csv": values(**cases)}


class Repo:
    def __init__(self, folder, files=None, example=None):
        self.folder = folder
        if example:
            shutil.copytree(needs.REPOSITORY / "examples" / example, folder)
        folder.mkdir(exist_ok=True)
        self.git("init", "--initial-branch=main")
        self.first = self.commit(files or {})

    def git(self, *arguments):
        settings = ("user.name=T", "user.email=t@example.invalid", "protocol.file.allow=always")
        options = (part for setting in settings for part in ("-c", setting))
        command = ["git", *options, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def commit(self, files, message="Change it"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, status=0):
        with contextlib.chdir(self.folder):
            return benchfleet(*arguments, status=status)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--format", "json", status=status).stdout)

    def gate(self, *arguments, status=0):
        """Each case's row, by name."""
        found = self.json("gate", "--base", "main", "--explain", "0", *arguments, status=status)
        return {row["case"]: row for row in found["cases"]}

    def verdicts(self, *arguments, status=0):
        return {name: row["verdict"] for name, row in self.gate(*arguments, status=status).items()}
