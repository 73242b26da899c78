import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet.selector import choose
from benchfleet.orchestrator.model.nodes import Node
from support.simulation import AVX2, AVX512, NEON


def node(name, cpu, features, cores, gib, os="linux", **labels):
    arch = "aarch64" if "neon" in features else "x86_64"
    facts = {"cores": cores, "os": os, "memory_bytes": int(gib * 2**30), "labels": labels}
    return Node(0, name, f"key-{name}", cpu, arch, frozenset(features), **facts)


LAB = [
    node("zen-1", "AMD EPYC 9654", AVX512, 96, 755, rack="a", shelf="10"),
    node("old", "Intel(R) Xeon(R) E5", AVX2, 4, 15.5, rack="b", shelf="9"),
    node("mac", "Apple M2", NEON, 8, 16, "macos", rack="a"),
    node("grav", "Neoverse-V1", (*NEON, "sve"), 64, 123),
]


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("", "zen-1 old mac grav"),
        ("arch=aarch64,dotprod,!sve,cores>=8,rack=a", "mac"),
        (" AVX2 , cores < 8 ,", "old"),
        ("arch=arm64,os!=linux", "mac"),
        ("node=zen-*", "zen-1"),
        ("cpu=*xeon*", "old"),
        ("cpu=key-mac", "mac"),
        ("memory=16GiB", "old mac"),
        ("memory>=128G", "zen-1 grav"),
        ("rack!=a", "old grav"),
        ("shelf>9", "zen-1"),
    ],
)
def test_all_terms_must_hold(selector, names):
    assert [found.name for found in choose(selector, LAB)] == names.split()


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("avx512f,rack=b", "1 matches avx512f, but none of those matches rack=b"),
        ("sme", "none of the 4 nodes has sme"),
        ("avx512", 'did you mean "avx512f"'),
        ("aarch64", 'did you mean "arch=aarch64"'),
        ("rak=a", 'did you mean "rack"'),
        ("arch=x86", 'did you mean "x86_64"'),
        ("cores>=many", "not a number"),
        ("node>a", "only = and !="),
        ("rack=", "cannot read"),
    ],
)
def test_a_bad_selector_says_which_term_did_it(selector, message):
    with pytest.raises(BadInput, match=message):
        choose(selector, LAB)


PIECES = [
    "arch",
    "cores",
    "memory",
    "node",
    "rack",
    "sve",
    "=",
    ">=",
    "!",
    ",",
    "8",
    "G",
    "*",
    "[",
    " ",
    ".",
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_nodes_or_a_clear_error(selector):
    try:
        assert choose(selector, LAB)
    except BadInput as error:
        assert str(error)
