"""Counts the instructions that qemu carries out, from its log, which has a line for each."""

from collections.abc import Mapping

from benchfleet.agent.boards.mirror import QEMU_OPTIONS
from benchfleet.agent.boards.programs import Command

_COUNTS = "instructions"
_SCRIPT = """counts=$1; shift
{ { "$@" 9>&1 >&8; echo $? > "$counts.status"; } | grep -c ^Trace > "$counts"; } 8>&1
exit "$(cat "$counts.status")"
"""


def counted(command: Command, scratch: str) -> Command:
    words = ["sh", "-c", _SCRIPT, "sh", f"{scratch}/{_COUNTS}", *command.words]
    # Since qemu 8.1 the variable has another name. The seed fixes what a program takes for random.
    stepping = dict.fromkeys(("QEMU_SINGLESTEP", "QEMU_ONE_INSN_PER_TB"), "1")
    options = {QEMU_OPTIONS: "-seed 1 -d exec,nochain -D /dev/fd/9"}
    return command._replace(words=words, variables={**command.variables, **stepping, **options})


def read(written: Mapping[str, bytes]) -> dict[str, int]:
    return {"count": int(written[_COUNTS])}
