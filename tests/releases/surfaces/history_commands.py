"""What the commands print for imported histories."""

from pathlib import Path

from releases import databases
from releases.promises import PROSE
from releases.transcript import Transcript

# The ends of an interval depend on the statistical method, which may improve. `differences` is
# prose, and only a measured gate promises to fill in `pairs` and `threshold`.
VARYING = PROSE | {
    "differences": "<list>",
    **dict.fromkeys(("low", "high", "pairs", "threshold"), "<number or null>"),
}


def observe():
    values = databases.values_with_a_step()
    Path("fast.csv").write_text(databases.history_csv("parse", "fast", values[:20]))
    Path("slow.csv").write_text(databases.history_csv("parse", "slow", values))
    Path("single.csv").write_text("case,value,unit\n=total,250,MB/s\n")
    Path("later.csv").write_text("case,value,unit\nparse,200,ms\n")
    Path("notes.txt").write_text("These are not results.\n")

    transcript = Transcript()
    transcript.json("import fast.csv --project codec")
    transcript.csv("import slow.csv --project codec")
    transcript.json("import single.csv --node fast --revision v1 --time 2026-02-01")
    transcript.json_and_csv("results --run 3")
    transcript.json_and_csv("detect")
    transcript.json_and_csv("compare nodes fast slow parse")
    transcript.json("compare revisions r01 r06")
    transcript.exits("compare runs 1 3", 4)  # They have no case in common.
    transcript.exits("gate --run 3", 4)  # Its only case has no history.
    transcript.json("import later.csv --project codec --node fast --revision r31 --time 2026-02-01")
    transcript.json("gate --run 4", 1)
    transcript.exits("alerts acknowledge 1")
    transcript.exits("alerts dismiss 1")
    transcript.json("alerts")
    transcript.exits("alerts reopen 1")
    transcript.json("alerts list")
    transcript.exits("alerts annotate 1 'A note.'")
    transcript.exits("alerts show 99", 2)
    transcript.exits("rename parse decode")
    transcript.exits("import notes.txt", 2)
    return transcript.steps
