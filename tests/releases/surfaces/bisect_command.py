"""What `bisect` prints for a project whose benchmark reports fixed values."""

from contextlib import chdir
from pathlib import Path

from releases.promises import PROSE
from releases.transcript import Transcript

from support import projects

VARYING = PROSE | {"cpu": "<text>", "node": "<text>"}


def observe():
    # Each step of a bisection is a gate. To save seconds, the range holds a single commit, and
    # its change is an improvement, which a gate confirms with far fewer pairs than a slowdown.
    repo = projects.Repo(Path("demo").absolute(), projects.fixed(parse=4))
    culprit = repo.commit(projects.fixed(parse=3), "Speed it up")
    transcript = Transcript()
    transcript.aliases = {repo.first: "the good commit", culprit: "the bad commit"}
    with chdir(repo.folder):
        transcript.json_and_csv("bisect fixed/parse --good main~1 --bad main")
        transcript.exits("bisect fixed/parse --good main --bad main~1", 2)
    return transcript.steps
