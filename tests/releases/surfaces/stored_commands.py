"""What the commands print for the database that 0.1.0 wrote.

0.1.0.json holds the JSON of `results --all`, `alerts`, `runs`, `schedule`, `nodes` and
`gate --run` for the same database, so here those are read as CSV only.
"""

from releases import databases
from releases.promises import INTERVALS, PROSE
from releases.transcript import Transcript

VARYING = PROSE | INTERVALS | {"what": "<text>"}


def observe():
    databases.use_first_release()
    transcript = Transcript()
    transcript.json_and_csv("results --on rack=a")
    transcript.json("results parse/json")
    transcript.csv("alerts list --all")
    transcript.json_and_csv("alerts show 1")
    transcript.csv("runs list --limit 2")
    transcript.csv("runs show 1")
    transcript.csv("schedule list")
    transcript.csv("nodes list --on rack=a")
    transcript.csv("gate --run 2")
    transcript.exits("runs follow 1", 3)  # One of its cases gave a wrong answer.
    transcript.exits("runs show 99", 2)
    transcript.exits("results --on avx513", 2)
    transcript.exits("results --no-such-option", 2)
    transcript.exits("db upgrade")
    transcript.exits("db export backup.db")
    transcript.exits("db restore backup.db --db sqlite:///restored.db")
    transcript.exits("db restore absent.db", 2)
    return transcript.steps
