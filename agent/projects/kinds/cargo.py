"""Builds a Rust project's `cargo bench` targets."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import CriterionSuite
from benchfleet.agent.projects.kinds.compiled import in_folder
from benchfleet.agent.projects.messages import Step


def build(suite: CriterionSuite, target: Path, kept: Path, step: Step) -> list[dict[str, Any]]:
    """Return each bench target. `kept` holds the built dependencies for the next revision."""

    def cargo(*words: str, into: Path = target) -> str:
        command = ["env", f"CARGO_TARGET_DIR={into}", "cargo", *words]
        return step(in_folder(suite.path, command), read=True)

    if kept.exists():
        shutil.copytree(kept, target, dirs_exist_ok=True)
    packages = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]
    benches = [
        (package, own)
        for package in packages
        for own in package["targets"]
        if "bench" in own["kind"]
    ]
    chosen = any(word.startswith("--bench") for word in suite.args)
    # The pattern saves building the unit tests, but is refused if a target lacks a feature.
    optional = any(own.get("required-features") for _, own in benches)
    which = [*suite.args, *([] if chosen or optional or not benches else ["--bench=*"])]
    printed = cargo("bench", "--no-run", "--message-format=json-render-diagnostics", *which)
    messages = [json.loads(line) for line in printed.splitlines() if line.startswith('{"reason"')]
    artifacts = [message for message in messages if message["reason"] == "compiler-artifact"]
    local = {own["package_id"] for own in artifacts if "path+file:" in own["package_id"]}
    if not all(own["fresh"] or own["package_id"] in local for own in artifacts):
        # Cargo goes by files' times, so it could take another revision's code for this one's.
        partial = kept.with_suffix(".part")
        for folder in (kept, partial):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(target, partial)
        with suppress(Refused):
            cargo("clean", "--quiet", "--release", *map(_package_option, local), into=partial)
            partial.rename(kept)
    programs = {
        own["target"]["src_path"]: own["executable"] for own in artifacts if own["executable"]
    }
    return [
        {
            "name": own["name"],
            "source": own["src_path"],
            "package": str(Path(package["manifest_path"]).parent),
            "program": programs.get(own["src_path"]),
            "features": own.get("required-features", []),
        }
        for package, own in benches
        if own["src_path"] in programs or not chosen
    ]


def _package_option(package_id: str) -> str:
    """Before Cargo 1.77, an id was "name version (source)", which no option takes."""
    return "--package=" + ":".join(package_id.split(" ")[:2])
