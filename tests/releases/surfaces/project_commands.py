"""What the commands print for a project whose benchmarks report fixed values."""

from contextlib import chdir
from pathlib import Path

from releases.promises import INTERVALS, PROSE
from releases.transcript import Transcript

from support import projects

VARYING = (
    PROSE
    | INTERVALS
    | {
        "arch": "<text>",
        "cpu": "<text>",
        "cpu_name": "<text>",
        "features": "<list or text or null>",
        "measured_at": "<text>",
        "pairs": "<number or null>",
        "position": "<number or null>",
        "rounds": "<number>",
    }
)


def observe():
    repo = projects.Repo(Path("demo").absolute(), projects.fixed(dropped=1, slowed=2, steady=1))
    transcript = Transcript()
    transcript.aliases = {repo.first: "the first commit"}
    with chdir(repo.folder):
        transcript.json_and_csv("cases")
        transcript.json("run fixed/slowed --node builder")
        # This prints what `run` printed, so the CSV needs no second measurement.
        transcript.json_and_csv("runs follow 1")
        repo.write(projects.fixed(added=1, slowed=3, steady=1))
        transcript.json("gate --base main --node builder", 1)
        transcript.csv("gate --run 2", 1)
        transcript.exits("gate --base no-such-branch", 2)
        transcript.exits("gate", 2)
        repo.write(projects.fixed('build = "false"', steady=1))
        transcript.exits("gate --base main", 3)
        Path("benchfleet.toml").unlink()
        transcript.exits("init")
    return transcript.steps
