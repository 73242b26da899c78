"""Git repositories to gate. Each change is a branch that is made once, and so is built once."""

import random
import subprocess

from gates.languages import LANGUAGES
from gates.tools import program

TURNS = 20  # Each case does its step so often, so that one more is 5% more work.
PLANTED = "planted_cost"
_HARMLESS_CHANGES, _SLOWED_CASES = 4, 5  # For each language.


def git(folder, *arguments):
    identity = ["-c", "user.name=benchfleet", "-c", "user.email=benchfleet@example.invalid"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def create(folder, files):
    """Make a repository whose `main` has these files, and what `benchfleet init` writes."""
    write(folder, files)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    subprocess.run([program("benchfleet"), "init"], cwd=folder, check=True)
    git(folder, "add", ".")
    git(folder, "commit", "--message=Add the cases")


def check_out(folder, branch, files):
    """Check out a branch in which these files differ from `main`. A new one is made first."""
    if git(folder, "branch", "--list", branch):
        git(folder, "checkout", "--quiet", branch)
    else:
        git(folder, "checkout", "--quiet", "-b", branch, "main")
        write(folder, files)
        git(folder, "commit", "--all", "--message=Change the library")


class TenCases:
    """A project in one language. Each method checks out a change to its library."""

    def __init__(self, parent, language):
        self.folder, self._language = parent / language, LANGUAGES[language]
        self._cases = {name: self._case(name) for name in self._language.steps}
        if not (self.folder / "benchfleet.toml").exists():
            create(self.folder, {**self._language.other_files, **self._library(self._cases)})

    def edit_harmlessly(self, trial):
        """Rename each case's counter, let about half count down, and shuffle the functions."""
        branch = f"harmless-{trial % _HARMLESS_CHANGES}"
        chance, names = random.Random(branch), list(self._cases)
        cases = {
            name: self._case(name, counter="repeat", down=chance.random() < 0.5)
            for name in chance.sample(names, len(names))
        }
        check_out(self.folder, branch, self._library(cases))

    def slow_by_5_percent(self, trial):
        """Give one case another turn, and return the end of its name."""
        name = random.Random(0).sample(list(self._cases), _SLOWED_CASES)[trial % _SLOWED_CASES]
        slowed = {name: self._case(name, turns=TURNS + 1)}
        check_out(self.folder, f"slow-{name}", self._library(self._cases | slowed))
        return f"{name}_case"

    def plant_function(self):
        """Let a case call a new function with 10% more work, and return the end of its name."""
        planted = self._function(PLANTED, self._loop(self._language.steps["divide"], TURNS // 10))
        slowed = {"divide": planted + self._case("divide", last=self._call(PLANTED))}
        check_out(self.folder, "planted", self._library(self._cases | slowed))
        return "divide_case"

    def _case(self, name, turns=TURNS, counter="turn", down=False, last=""):
        """Return a case's two functions. `last` is a statement after its loop."""
        step = self._function(f"{name}_step", self._language.steps[name])
        loop = self._loop(self._call(f"{name}_step"), turns, counter, down)
        return step + self._function(f"{name}_case", f"{loop}\n    {last}")

    def _function(self, name, body):
        return self._language.function.replace("NAME", name).replace("BODY", body)

    def _loop(self, body, turns, counter="turn", down=False):
        loop = self._language.loops[down].replace("COUNTER", counter)
        return loop.replace("TURNS", str(turns)).replace("BODY", body)

    def _call(self, name):
        return self._language.call.replace("NAME", name)

    def _library(self, cases):
        return {self._language.library: "\n".join([self._language.start, *cases.values()])}
