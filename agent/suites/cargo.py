"""Builds a Rust project's `cargo bench` targets, and finds out how Cargo would run each."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import CriterionSuite
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.suites import criterion_copy
from benchfleet.agent.suites.compiled import in_folder

_CHOOSING = re.compile(r"--(bench|package|exclude)(=.*)?|-p.*")  # Options that choose targets.
# Cargo runs this in place of each program. It prints the arguments and the environment.
_RUNNER = "benchfleet-runner"
_RECORD = "import json, os, sys; print(json.dumps({'run': sys.argv[1:], 'env': {**os.environ}}))"
_NOT_FROM_CARGO = ("_", "PWD", "OLDPWD", "SHLVL", "LC_CTYPE", "BENCHFLEET_PADDING")


class Target(NamedTuple):
    name: str
    source: str
    package: str  # Its folder.
    features: list[str]  # That it requires.
    program: str | None = None
    arguments: list[str] = []  # noqa: RUF012 (these two as `cargo bench` gives them)
    variables: dict[str, str] = {}  # noqa: RUF012


def chooses_targets(suite: CriterionSuite) -> bool:
    return any(map(_CHOOSING.fullmatch, _split(suite.args)[0]))


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return Cargo's arguments without any folder to build in, and the programs' after `--`."""
    end = words.index("--") if "--" in words else len(words)
    before = ["", *words]
    kept = [
        word
        for previous, word in zip(before, words[:end], strict=False)
        if previous != "--target-dir" and not word.startswith("--target-dir")
    ]
    return kept, list(words[end:])


class Build:
    def __init__(self, tree: Tree, suite: CriterionSuite, folder: Path, step: Step) -> None:
        self._tree, self._suite, self._folder, self._step = tree, suite, folder, step
        self._kept = tree.lasting / folder.name  # The built dependencies, for the next revision.
        self._options, self._for_programs = _split(suite.args)

    def targets(self) -> list[Target]:
        if self._kept.exists():
            shutil.copytree(self._kept, self._folder, dirs_exist_ok=True)
        packages = json.loads(self._cargo("metadata", "--no-deps", "--format-version=1"))
        benches = [
            Target(
                target["name"],
                target["src_path"],
                str(Path(package["manifest_path"]).parent),
                target.get("required-features", []),
            )
            for package in packages["packages"]
            for target in package["targets"]
            if "bench" in target["kind"]
        ]
        # The pattern saves building the unit tests, but is refused if a target lacks a feature.
        named = any(word.startswith("--bench") for word in self._options)
        if benches and not (named or any(target.features for target in benches)):
            self._options.append("--bench=*")
        artifacts = self._compile()
        self._keep_dependencies(artifacts)
        programs = {
            artifact["target"]["src_path"]: artifact["executable"] for artifact in artifacts
        }
        programs = {target.source: programs.get(target.source) for target in benches}
        runs = self._runs([program for program in programs.values() if program])
        return [
            target._replace(program=program, **runs[program]) if program else target
            for target in benches
            if (program := programs[target.source]) or not chooses_targets(self._suite)
        ]

    def _cargo(self, *words: str, into: Path | None = None, variables: Sequence[str] = ()) -> str:
        # A folder that the user's settings name would be shared by all revisions. The variables
        # outrank Cargo's files, and only a later --config outranks one in the suite's args.
        folder = into or self._folder
        shared = any("-dir" in word for word in words)
        ours = [
            f"--config=build.{key}-dir={json.dumps(str(folder))}" for key in ("target", "build")
        ]
        end = words.index("--") if "--" in words else len(words)
        folders = [f"CARGO_TARGET_DIR={folder}", f"CARGO_BUILD_BUILD_DIR={folder}"]
        command = ["cargo", *words[:end], *(ours if shared else ()), *words[end:]]
        return self._step(
            in_folder(self._suite.path, ["env", *folders, *variables, *command]), read=True
        )

    def _compile(self) -> list[dict[str, Any]]:
        """Build with benchfleet's copy of criterion; or, if that cannot be, with the original."""
        plain = self._options
        try:
            asked = ["metadata", "--format-version=1", f"--filter-platform={self._host()}"]
            packages = json.loads(self._cargo(*asked, *_for_metadata(plain)))["packages"]
            if copies := criterion_copy.make(packages, self._tree.lasting):
                self._options = [*plain, f"--config=paths={json.dumps(copies)}"]
                return self._artifacts()
        except Refused as error:
            if error.status == Status.TIMEOUT:
                raise
        self._options = plain
        return self._artifacts()

    def _host(self) -> str:
        version = self._cargo("--version", "--verbose")
        return version.partition("host: ")[2].partition("\n")[0]

    def _artifacts(self) -> list[dict[str, Any]]:
        as_json = "--message-format=json-render-diagnostics"
        messages = _objects(self._cargo("bench", "--no-run", as_json, *self._options), "reason")
        return [message for message in messages if message["reason"] == "compiler-artifact"]

    def _keep_dependencies(self, artifacts: Sequence[dict[str, Any]]) -> None:
        ids = {artifact["package_id"] for artifact in artifacts}
        local = {
            package_id
            for package_id in ids
            if "path+file:" in package_id and criterion_copy.FOLDER not in package_id
        }
        if all(artifact["fresh"] or artifact["package_id"] in local for artifact in artifacts):
            return
        # Cargo goes by files' times, so it could take another revision's code for this one's.
        partial = self._kept.with_suffix(".part")
        for folder in (self._kept, partial):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._folder, partial)
        with suppress(Refused):
            cleaning = [*map(_package_option, local), *_values(self._options, "--target")]
            profile = _values(self._options, "--profile") or ["--release"]
            self._cargo("clean", "--quiet", *profile, *cleaning, into=partial)
            partial.rename(self._kept)

    def _runs(self, programs: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Return the arguments and the variables that `cargo bench` gives each program."""
        if outside := [path for path in programs if not Path(path).is_relative_to(self._folder)]:
            raise Refused(Status.FAILED, f"Cargo built {outside[0]}, which revisions would share")
        if not programs:
            return {}
        folder = self._tree.scratch / "cargo-runner"
        folder.mkdir(exist_ok=True)
        (runner := folder / _RUNNER).write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-ISc", _RECORD])} "$@"\n'
        )
        runner.chmod(0o755)
        # A runner is set for a platform, whose name begins a program's path if it is not the host.
        platforms = {
            self._host(),
            *(Path(path).relative_to(self._folder).parts[0] for path in programs),
        }
        ours = {
            f"CARGO_TARGET_{re.sub('[-.]', '_', platform).upper()}_RUNNER": _RUNNER
            for platform in platforms
        }
        inherited = self._tree.environment(self._suite.env)
        ours["PATH"] = f"{folder}{os.pathsep}{inherited.get('PATH', os.defpath)}"
        variables = [f"{name}={value}" for name, value in ours.items()]
        printed = self._cargo(
            "bench", "--quiet", *self._options, *self._for_programs, variables=variables
        )
        before, runs = inherited | ours, {}
        for record in _objects(printed, "run"):
            program, *arguments = record["run"]
            added = {
                name: value
                for name, value in record["env"].items()
                if value != before.get(name) and name not in _NOT_FROM_CARGO
            }
            runs[program] = {"arguments": arguments, "variables": added}
        if lacking := set(programs).difference(runs):
            raise Refused(Status.FAILED, f"cargo bench does not run {min(lacking)}: check args")
        return runs


def _objects(printed: str, first_key: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in printed.split("\n") if line.startswith(f'{{"{first_key}"')]


def _values(words: Sequence[str], *options: str) -> list[str]:
    """Return those of a command's options, each as one word with its value."""
    pairs = zip(words, [*words[1:], ""], strict=True)
    joined = (f"{word}={following}" if word in options else word for word, following in pairs)
    return [word for word in joined if word.partition("=")[0] in options]


def _for_metadata(words: Sequence[str]) -> list[str]:
    flags = ("--offline", "--locked", "--frozen", "--all-features")
    return [
        *_values(words, "--config", "--manifest-path"),
        *(word for word in words if word in flags),
    ]


def _package_option(package_id: str) -> str:
    """Before Cargo 1.77, an id was "name version (source)", which no option takes."""
    return "--package=" + ":".join(package_id.split(" ")[:2])
