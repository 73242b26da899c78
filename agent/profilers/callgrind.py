"""Counts a program's instructions and allocations with Valgrind's callgrind."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import symbols, tools
from benchfleet.agent.profilers.stacks import ALLOCATIONS, INSTRUCTIONS, Frame, Profile, Stack

# Each function's cost is kept for each chain of callers, by address, in a form that needs no state.
WITH_STACKS = (
    "--separate-callers=16",
    "--dump-instr=yes",
    "--compress-strings=no",
    "--compress-pos=no",
)
_ALLOCATOR = re.compile(
    r"(\w+_)?(malloc|calloc|realloc|reallocarray|memalign|aligned_alloc|valloc)|operator new.*"
)
_SUMMARY = re.compile(r"^(?:summary|totals): (\d+)", re.MULTILINE)


class _Cost(NamedTuple):
    chain: tuple[str, ...]  # A function, and then its callers.
    binary: str
    address: int
    instructions: int = 0
    callee: str = ""
    calls: int = 0


def prefix(node: NodeSettings, folder: Path, *options: str) -> list[str]:
    """Return the start of a command that leaves its dumps in `folder`, as PID and PID.NUMBER."""
    output = f"--callgrind-out-file={str(tools.empty_folder(folder)).replace('%', '%%')}/%p"
    # Binding symbols at the start keeps that out of the first call. Go's signals confuse callgrind.
    variables = ["LD_BIND_NOW=1", "GODEBUG=asyncpreemptoff=1", "DEBUGINFOD_URLS="]
    valgrind = [tools.require(node, "valgrind"), "--quiet", "--tool=callgrind", "--fair-sched=try"]
    return ["env", *variables, *valgrind, output, *options]


def read(dump: Path) -> str:
    return dump.read_text(errors="replace")


def total(text: str) -> int:
    return int(found[1]) if (found := _SUMMARY.search(text)) else 0


def instructions(texts: Sequence[str], tree: Path) -> Profile:
    costs = [cost for text in texts for cost in _costs(text)]
    weighed = [(cost, cost.instructions) for cost in costs if cost.instructions]
    return Profile.of("callgrind", INSTRUCTIONS, _stacks(costs, weighed, tree))


def allocations(texts: Sequence[str], tree: Path) -> Profile:
    """Return the calls of malloc and its like, but for those that one of them makes itself."""
    costs = [cost for text in texts for cost in _costs(text)]
    weighed = [
        (cost, cost.calls)
        for cost in costs
        if _is_allocator(cost.callee) and not any(map(_is_allocator, cost.chain[:1]))
    ]
    return Profile.of("callgrind", ALLOCATIONS, _stacks(costs, weighed, tree))


def _is_allocator(symbol: str) -> bool:
    name = symbols.plain_name(symbol)
    # A project's own `xmalloc` or `pool_malloc` counts by the calls that it makes.
    wrapper = "_" in name and not re.match(r"__|posix_|aligned_alloc|(tc|je|mi)_", name)
    return bool(_ALLOCATOR.fullmatch(name)) and not wrapper


def _costs(text: str) -> Iterator[_Cost]:
    """Read a dump that was written WITH_STACKS. The line after `calls=` describes that call."""
    chain, binary, callee, calls = tuple[str, ...](), "", "", None
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if line.startswith("0x"):
            address, _, *count = line.split()
            if calls is None:
                yield _Cost(chain, binary, int(address, 16), int(count[0]) if count else 0)
            else:
                yield _Cost(chain, binary, int(address, 16), 0, callee, calls)
            calls = None
        elif key == "fn":  # A number in the chain is a depth of recursion.
            chain = tuple(name for name in value.split("'") if not name.isdigit())
        elif key == "ob":
            binary = value
        elif key == "cfn":
            callee = value.partition("'")[0]
        elif key == "calls":
            calls = int(value.split()[0])


def _stacks(
    costs: list[_Cost], weighed: list[tuple[_Cost, int]], tree: Path
) -> Iterator[tuple[Stack, float]]:
    binaries = {cost.chain[0]: cost.binary for cost in costs if cost.chain}
    # A chain names callers and not their lines, so a call counts as made from its likeliest one.
    sites = defaultdict[tuple[str, str], Counter[int]](Counter)
    for cost in filter(lambda cost: cost.callee and cost.chain, costs):
        sites[cost.chain[0], cost.callee][cost.address] += cost.calls
    addresses = defaultdict(set)
    for cost in filter(lambda cost: cost.binary.startswith(f"{tree}/"), costs):
        addresses[cost.binary].add(cost.address)
    known = {
        binary: symbols.frames_at(binary, in_binary) for binary, in_binary in addresses.items()
    }

    def frames(name: str, address: int | None) -> Stack:
        binary = binaries.get(name, "")
        plain = f"({Path(binary).name})" if name.startswith("0x") else symbols.plain_name(name)
        return known.get(binary, {}).get(address or 0) or (Frame(plain, binary or None),)

    for cost, weight in weighed:
        stack = frames(cost.chain[0], cost.address)
        for callee, caller in zip(cost.chain, cost.chain[1:], strict=False):
            site = sites[caller, callee].most_common(1)
            stack = frames(caller, site[0][0] if site else None) + stack
        yield stack, weight
