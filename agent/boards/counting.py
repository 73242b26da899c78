"""Counts the instructions that qemu carries out, from its log, which has a line for each."""

from collections.abc import Mapping

from benchfleet.agent.boards.mirror import QEMU_OPTIONS
from benchfleet.agent.boards.programs import Command
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused

_COUNTS = "instructions"
# It prints the instructions, and the processes whose system calls do not go on to their end.
_COUNTER = r"""/Trace [0-9]/ { count++; if (/^Trace/) next }
match($0, /[0-9]+ [a-z_0-9]+\(/) { began[substr($0, RSTART) + 0] }
match($0, /[0-9]+ (exit_group|execve)\(/) { ended[substr($0, RSTART) + 0] }
END { for (process in began) cut += !(process in ended); printf "%.0f %d", count, cut }"""
_SCRIPT = """counts=$1; counter=$2; shift 2
{ { "$@" 9>&1 >&8; echo $? > "$counts.status"; } | awk "$counter" > "$counts"; } 8>&1
exit "$(cat "$counts.status")"
"""


def counted(command: Command, scratch: str) -> Command:
    words = ["sh", "-c", _SCRIPT, "sh", f"{scratch}/{_COUNTS}", _COUNTER, *command.words]
    # Since qemu 8.1 the variable has another name. The seed fixes what a program takes for random.
    stepping = dict.fromkeys(("QEMU_SINGLESTEP", "QEMU_ONE_INSN_PER_TB"), "1")
    options = {QEMU_OPTIONS: "-seed 1 -d exec,nochain,strace -D /dev/fd/9"}
    return command._replace(words=words, variables={**command.variables, **stepping, **options})


def read(written: Mapping[str, bytes]) -> dict[str, int]:
    count, cut_short = map(int, written[_COUNTS].split())
    if cut_short:
        why = "a program has closed all its files, and so qemu's log, or it was killed"
        raise Refused(Status.FAILED, f"the count is not whole: {why}")
    return {"count": count}
