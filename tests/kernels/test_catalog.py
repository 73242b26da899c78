import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase, format_bytes, parse_bytes
from benchfleet.kernels.vector.target import Target, Unsupported

ALL = catalog.select(catalog.profile_patterns("full"), cores=16)


def names(*patterns, cores=4, **options):
    return [str(case) for case in catalog.select(patterns, cores, **options)]


def test_every_listed_name_reads_back_as_its_case():
    assert len(set(map(str, ALL))) == len(ALL)
    assert all(catalog.parse(str(case)) == case for case in ALL)


def test_unary_has_48_pairs_at_two_sizes():
    unary = catalog.SUITES["unary"].cases
    assert (len({(case.op, case.dtype) for case in unary}), len(unary)) == (48, 96)
    assert names("unary/sigmoid/f32", threads=[1]) == [
        "unary/sigmoid/f32/3840",
        "unary/sigmoid/f32/32640",
    ]
    assert "unary/convert/f32-qs8/5760" in map(str, unary)


def test_a_full_name_is_one_case_and_a_prefix_takes_the_suites_threads():
    assert names("bandwidth/read/16KiB") == ["bandwidth/read/16KiB"]
    assert {case.settings.threads for case in catalog.select(["bandwidth/read"], 16)} == {
        1,
        2,
        3,
        4,
        8,
        "all",
    }
    assert {case.settings.threads for case in catalog.select(["quantize"], 2)} == {1, 4, "all"}


def test_a_prefix_matches_whole_segments_only():
    assert not any("sqrt" in name for name in names("unary/sqr"))


def test_settings_come_out_in_one_order_and_defaults_are_left_out():
    assert names("matmul/peak/f32/isa=avx2/threads=2") == ["matmul/peak/f32/threads=2/isa=avx2"]
    assert names("matmul/peak/f32/threads=1/core=performance") == ["matmul/peak/f32"]
    assert names("matmul/peak/f32", threads=[1, "all"], isa="neon") == [
        "matmul/peak/f32/isa=neon",
        "matmul/peak/f32/threads=all/isa=neon",
    ]


def test_a_size_outside_the_list_can_be_named():
    (case,) = catalog.select(["matmul/gemm/f32/384x4096x128"], 4)
    assert (case.params["m"], case.params["k"], case.params["n"]) == (384, 4096, 128)
    assert catalog.cost(case, 1).work == {"flop/s": 2 * 384 * 4096 * 128}
    assert names("bandwidth/read/1024KiB", "bandwidth/read/5.5MiB") == [
        "bandwidth/read/1MiB",
        "bandwidth/read/5.5MiB",
    ]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("unary/sigmod/f32", "did you mean unary/sigmoid/f32"),
        ("matmul/gemm/f32/64x64", "takes one like"),
        ("matmul/gemm/f32/0x1x1", "above 0"),
        ("matmul/gemm/s8/1x200000x1", "overflow"),
        ("matmul/decode/q4/4096x4096x1", "rows x tokens x k"),
        ("quantize/block/f32-q4/1000", "whole blocks of 32"),
        ("tensor/softmax/f32/64x512x512", "ends in x1"),
        ("tensor/attention/f16/32x100x128", "multiples of 64"),
        ("bandwidth/read/16kb", "KiB, MiB or GiB"),
        ("bandwidth/read/0.5KiB", "too small"),
        ("unary/threads=0", "not a thread count"),
        ("unary/isa=mmx", "unknown isa"),
        ("unary/memory=remote", "only bandwidth"),
    ],
)
def test_a_bad_pattern_says_what_is_wrong(pattern, message):
    with pytest.raises(BadCase, match=message):
        names(pattern)


@given(
    st.text()
    | st.from_regex(r"(unary|matmul|bandwidth)/[a-z]{3,5}/[fx0-9/=.KiB*\[]*", fullmatch=True)
)
def test_any_text_gives_cases_or_a_clear_error(pattern):
    try:
        assert names(pattern)
    except BadCase as error:
        assert str(error)


@given(st.integers(1024, 1 << 36))
def test_byte_sizes_survive_their_names(size):
    assert parse_bytes(format_bytes(size)) == size


def test_the_default_level_is_the_best_and_a_missing_feature_is_named():
    haswell = ("sse4.2", "avx", "avx2", "fma", "f16c")
    assert Target.choose("x86_64", haswell).level.name == "avx2"
    assert Target.choose("aarch64", ("neon", "fp16", "dotprod")).level.name == "neon-dot"
    with pytest.raises(Unsupported, match="lacks avx512f"):
        Target.choose("x86_64", haswell, "avx512")
    with pytest.raises(Unsupported, match="x86_64 has no level neon"):
        Target.choose("x86_64", haswell, "neon")
