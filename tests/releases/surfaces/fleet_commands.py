"""What the commands print that queue work on a fleet."""

from releases import databases
from releases.promises import PROSE
from releases.transcript import Transcript

VARYING = PROSE | {"created_at": "<text>", "next_at": "<text or null>", "what": "<text>"}
CASE = "unary/sigmoid/f32/3840"


def observe():
    databases.use_fleet(nodes=2, days=2, cases=[CASE])
    transcript = Transcript()
    transcript.json_and_csv(f"run {CASE} --no-wait --on rack=a --threads 1,all --timeout 30s")
    transcript.json("runs show 3")
    transcript.exits("runs cancel 3")
    transcript.exits("runs cancel 1", 2)  # It has ended.
    transcript.exits("runs follow 3", 3)
    transcript.json_and_csv("runs retry 3 --no-wait")
    transcript.exits(f"run {CASE} --no-wait --on cores>99999", 2)
    transcript.json(f"schedule add nightly {CASE} --cron '30 2 * * *' --timezone Europe/Paris")
    transcript.csv("schedule add weekly --cron @weekly --profile full")
    transcript.exits("schedule remove weekly")
    transcript.exits("schedule pause nightly")
    transcript.json("schedule")
    transcript.exits("schedule resume nightly")
    transcript.exits("nodes drain node-00")
    transcript.exits("nodes resume node-00")
    transcript.exits("nodes retire node-01")
    transcript.exits("nodes drain no-such-node", 2)
    return transcript.steps
