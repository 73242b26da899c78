"""Counts the instructions that qemu carries out, from its log, which has a line for each."""

from collections.abc import Mapping

from benchfleet.agent.boards.mirror import QEMU_OPTIONS
from benchfleet.agent.boards.programs import Command

_COUNTS = "instructions"
# A line ends with its function's name. Google Benchmark calls these two around each timed loop.
_AWK = """/^Trace/ { count++ }
/State[0-9]+StartKeepRunning/ { start = count; in_loop = 1 }
in_loop && /State[0-9]+FinishKeepRunning/ { loop = count - start; in_loop = 0 }
END { printf "%.0f %.0f", count, loop }"""
_SCRIPT = """awk=$1 counts=$2; shift 2
{ { "$@" 9>&1 >&8; echo $? > "$counts.status"; } | awk "$awk" > "$counts"; } 8>&1
exit "$(cat "$counts.status")"
"""


def counted(command: Command, scratch: str) -> Command:
    words = ["sh", "-c", _SCRIPT, "sh", _AWK, f"{scratch}/{_COUNTS}", *command.words]
    # Since qemu 8.1 the variable has another name. The seed fixes what a program takes for random.
    stepping = dict.fromkeys(("QEMU_SINGLESTEP", "QEMU_ONE_INSN_PER_TB"), "1")
    options = {QEMU_OPTIONS: "-seed 1 -d exec,nochain -D /dev/fd/9"}
    return command._replace(words=words, variables={**command.variables, **stepping, **options})


def read(written: Mapping[str, bytes]) -> dict[str, int]:
    count, in_last_loop = map(int, written[_COUNTS].split())
    return {"count": count, "in_last_loop": in_last_loop}
