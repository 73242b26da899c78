import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import conversion, is_rate
from support import needs
from support.in_process import as_json, benchfleet

CLEAN = "case,value,unit,time,node\nparse,1234.5,ms,2026-03-25,a\nsend,2.5,MB/s,2026-04-01,a\n"
GOOGLE = {
    "context": {"date": "2026-03-02T10:00:00+01:00", "host_name": "a", "commit": "abc"},
    "benchmarks": [
        *(
            {
                "name": "f/8",
                "run_type": "iteration",
                "real_time": time,
                "time_unit": "us",
                "hits": 3,
                "bytes_per_second": 1e9,
            }
            for time in (1, 9, 2)
        ),
        {
            "name": "f/8_mean",
            "run_name": "f/8",
            "run_type": "aggregate",
            "aggregate_name": "mean",
            "real_time": 4,
        },
        {"name": "g_median", "real_time": 7, "time_unit": "ns", "odd": float("nan")},
        {"name": "f_BigO", "run_name": "f", "run_type": "aggregate", "aggregate_name": "BigO"},
        {
            "name": "h",
            "real_time": 0,
            "error_occurred": True,
            "error_message": "architecture unsupported",
        },
        {"name": "i", "real_time": 0, "error_occurred": True, "error_message": "no input"},
    ],
}
PYTEST = {
    "machine_info": {
        "node": "a",
        "machine": "AMD64",
        "cpu": {"brand_raw": "Example", "flags": ["avx2"]},
    },
    "commit_info": {
        "id": "abc",
        "time": "2026-01-01T00:00:00Z",
        "dirty": True,
        "branch": "(detached head)",
    },
    "benchmarks": [{"fullname": "t.py::test_x", "stats": {"median": 2, "data": [1, 2, 3]}}],
}
HYPERFINE = {
    "results": [
        {"command": "a", "median": 1, "times": [1]},
        {"command": "b", "median": 1, "exit_codes": [0, 2]},
    ]
}
CRITERION = (
    "a long name\n      time:   [1.0 µs 1.5 µs 2.0 µs]\n  change:\n  time:   [-1.0% +0.5% "
    "+2.0%]\n\x1b[32mb\x1b[0m  time:   [1 ps 2 ps 3 ps]\n"
)


@pytest.fixture
def parsed(tmp_path):
    def parse(content, **spelling):
        path = tmp_path / "results"
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        with explained(path):
            return list(read.entries(path, Spelling(**spelling)))

    return parse


def test_google_benchmark_gives_medians_samples_counters_and_statuses(parsed):
    f, g, h, i = parsed(GOOGLE)
    assert (f.value, f.samples, f.counters, f.rates) == (
        2e-6,
        pytest.approx([1e-6, 9e-6, 2e-6]),
        {"hits": 3},
        {"bytes/s": 1e9},
    )
    assert (f.origin.node, f.origin.revision, f.origin.time) == (
        "a",
        "abc",
        datetime(2026, 3, 2, 9, tzinfo=UTC),
    )
    assert (g.case, g.value, g.counters) == ("g", pytest.approx(7e-9), None)
    assert [(entry.status, entry.value) for entry in (h, i)] == [
        ("skipped", None),
        ("failed", None),
    ]


def test_pytest_benchmark_gives_its_cpu_and_commit(parsed):
    (entry,) = parsed(PYTEST)
    assert (entry.case, entry.value, entry.samples) == ("t.py::test_x", 2, [1, 2, 3])
    assert (entry.origin.cpu.arch, entry.origin.cpu.features) == ("x86_64", ("avx2",))
    assert (entry.origin.dirty, entry.origin.branch) == (True, "(detached head)")


def test_a_command_that_failed_under_hyperfine_has_no_time(parsed):
    assert [(entry.status, entry.value) for entry in parsed(HYPERFINE)] == [
        ("ok", 1),
        ("failed", None),
    ]


def test_criterions_text_has_long_names_and_colours(parsed):
    assert [(entry.case, entry.value) for entry in parsed(CRITERION)] == [
        ("a long name", pytest.approx(1.5e-6)),
        ("b", pytest.approx(2e-12)),
    ]


def test_criterions_folder_gives_the_new_run_only(tmp_path):
    for run, time in (("new", 100), ("base", 900)):
        (folder := tmp_path / "criterion/f" / run).mkdir(parents=True)
        (folder / "benchmark.json").write_text('{"full_id": "g/f", "throughput": {"Bytes": 50}}')
        (folder / "sample.json").write_text(
            json.dumps({"iters": [2, 4], "times": [time, 2 * time]})
        )
    (entry,) = read.entries(tmp_path / "criterion", Spelling())
    assert (entry.case, entry.value, entry.rates) == (
        "g/f",
        pytest.approx(50e-9),
        {"bytes/s": pytest.approx(1e9)},
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\nCase;Value;Unit;Date;Node\nparse;1.234,5;ms;25.03.2026;a\nsend;2,5;MB/s;01.04.2026;a\n",
        'Our results,,,,\n,,,,\n"case","value","unit","time","node",\n'
        'parse,"1,234.5",ms,3/25/2026,a,\n\n,,,,\nsend, 2.5 ,MB/s,4/1/26,a,\n',
        "node,case,unit,value,time,comment\na,parse,Milliseconds,1 "
        "234.5,25/03/2026,x\na,send,MB/s,2.5e0,01/04/2026\n",
        'case,value,unit,time,node\nparse,1234.5,ms,"Mar 25, '
        '2026",a\ncase,value,unit,time,node\nsend,2.5,MB/s,46113,a\n',
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(parsed, text):
    clean = parsed(CLEAN)
    assert [(entry.value, entry.metric.unit, entry.metric.better) for entry in clean] == [
        (pytest.approx(1.2345), "s", "lower"),
        (2.5, "MB/s", "higher"),
    ]
    assert parsed(text) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("case,value,unit\na,1,s\nb,fast,s\n", 'line 3: the value "fast" is not a number'),
        ("case,value,unit\na,nan,s\n", "has no value"),
        ("case,value,unit\na,inf,s\n", "not a number"),
        ("case,value,unit\na,1e308,h\n", "out of range"),
        ("case,value,unit\na,1,x\0y\n", "the unit has a NUL"),
        ("case,value,unit\na,1,s\nb,1,\n", "line 3: the unit is missing"),
        ('case,value,unit,note\na,1,s,"new\nb,2,s,\n', "line 2 opens a quote"),
        ('case,value,unit,note\na,1,s,"new\nb,2,s,\nc,3,s,5"\n', "line 2 opens a quote"),
        ("case,value,unit\na,1,s\ncase;value;unit\nb;1;s\n", "another separator"),
        ('case;value;unit;note\na;1;s;"new\nfree text', "line 2 opens a quote"),
        ("case,value,unit\nsum/f32,1 ms,s\nb,1,s\n", "not a number"),
        ("case,value,unit,dirty\na,1,s,maybe\n", "true or false"),
        ("case,value,unit,time\na,1,s,26-03-01\n", "year may be first"),
        ("case,value,unit,time\na,1,s,26/03/01\n", "year may be first"),
        ("case,value,unit,time\na,1,s,260301\n", "not a date"),
        ("case,value,unit,time\na,1,s,2026-03-01 09:00 IST\n", "ambiguous"),
        ({"benchmarks": [{"name": "f", "real_time": 1}]}, "no time_unit"),
        ({"context": {"date": "01/02/19 10:00:00"}, "benchmarks": []}, "--dates"),
        ("case,value,unit\na,-1,s\n", "negative"),
        ("case,value,unit\na,1,5,s\n", "line 2 has more cells"),
        ("case,value,unit\n,1,s\n", "line 2 was skipped: the case is missing"),
        ("case,value\na,1\n", 'no column "unit"'),
        ("case;value;unit\na;1.234;s\n", "--decimal"),
        ("case,value,unit,time\na,1,s,01/02/2026\n", "--dates"),
        ("case,value,unit,time\na,1,s,13/02/2026\na,1,s,02/13/2026\n", "other way round"),
        ("case,value,unit,time\na,1,s,March\n", "not a date"),
        ("case,value,unit,better\na,1,s,up\n", "lower or higher"),
        ("case,value,unit\ncafé,1,s\n".encode("cp1252"), "not UTF-8"),
        ('{"results": [\n{"command": "a",, ', "line 2, column"),
        ({"results": [{"command": "a", "median": "slow"}]}, r"at results\[0\].median"),
        ({"other": 1}, "holds no results"),
        ("pkg: a\0b\nBenchmarkA 1 2 ns/op\n", "has a NUL"),
        ('{"results": [{"command": "a", "median": 1}', "ends too early"),
        ("", "holds no results"),
    ],
)
def test_a_bad_file_gets_its_name_the_place_and_the_cause(parsed, content, message):
    with pytest.raises(BadInput, match=f"results: .*{message}"):
        parsed(content)


def test_options_settle_what_a_file_does_not_show(parsed):
    (entry,) = parsed(
        "case;value;unit;time;better\na;1.234;J;01/02/2026;higher\n", decimal=",", dates="dmy"
    )
    assert (entry.value, entry.origin.time.month, entry.metric.better) == (1234, 2, "higher")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(1 << 36)
    assert (
        "over the limit of 256 MiB" in benchfleet("import", tmp_path / "huge.json", status=2).stderr
    )


def test_units_of_one_kind_convert_and_rates_are_known():
    assert [
        conversion(*units)
        for units in (("GB/s", "MB/s"), ("KiB", "bytes"), ("req/min", "req/s"), ("MB/s", "s"))
    ] == [1000, 1024, 1 / 60, None]
    assert [
        is_rate(unit) for unit in ("ops/sec", "GFLOPS", "frames per second", "ns/op", "B/op")
    ] == [True] * 3 + [False] * 2


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([CLEAN, CRITERION, *map(json.dumps, (GOOGLE, PYTEST, HYPERFINE))]), st.data()
)
def test_a_damaged_file_gives_results_or_a_clear_error(parsed, text, data):
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(
        st.text(max_size=3) | st.sampled_from(["null", "-", "9" * 400, '"', "[]", "e999"])
    )
    try:
        assert parsed(text[:at] + damage + text[at + data.draw(st.integers(0, 8)) :])
    except BadInput as error:
        assert "results" in str(error)


def test_every_recorded_result_file_gives_its_known_times():
    folder = needs.shared_data("results")
    for name, facts in json.loads((folder / "expected.json").read_text()).items():
        values = {entry.case: entry.value for entry in read.entries(folder / name, Spelling())}
        assert len(values) == facts["cases"], name
        assert {case: values[case] for case in facts["seconds"]} == pytest.approx(
            facts["seconds"], rel=1e-6, abs=0
        ), name


def test_the_faults_that_other_tools_met():
    folder = needs.shared_data("cases")
    names = (
        "units-before.json",
        "units-after.json",
        "not-a-number.json",
        "skipped.json",
        "zero-time.json",
        "throughput.csv",
    )
    benchfleet("import", *(folder / name for name in names))
    rows = {row["case"]: row for row in as_json("results")}
    assert [(rows[case]["value"], rows[case]["rates"]) for case in ("decode", "encode")] == [
        (pytest.approx(250e-9), {}),
        (pytest.approx(400e-9), {}),
    ]
    assert [
        rows[case]["status"] for case in ("blend_neon", "blend_avx512", "load_file", "blend_scalar")
    ] == ["skipped", "skipped", "failed", "ok"]
    assert as_json("compare", "runs", 1, 2, status=4)["cases"][0]["change"] == pytest.approx(1 / 9)
    zero = {row["case"]: row for row in as_json("compare", "runs", 5, 5, status=4)["cases"]}["true"]
    assert (zero["verdict"], zero["change"]) == ("inconclusive", None)
    (found,) = as_json("detect")
    assert (found["revision"], found["kind"], found["change"]) == (
        "r11",
        "regression",
        pytest.approx(-0.2, abs=0.02),
    )


def test_a_fraction_under_one_settles_the_decimal_mark(parsed):
    assert [entry.value for entry in parsed("case;value;unit\na;0,125;sec.\nb;1,250;s\n")] == [
        0.125,
        1.25,
    ]


@pytest.mark.parametrize(
    "time",
    [
        "Sun Mar 01 2026 09:30:00 GMT+0100",
        "Sun Mar 01 2026 09:30:00 GMT+0100 (Central European Standard Time)",
        "2026-03-01 10:30 UTC+2",
        "2026-03-01 14:00 UTC +5:30",
        "2026-03-01 5:30 AM GMT-03",
        "2026-03-01 09:30:00 +0100 CET",
        "Sun Mar  1 03:30:00 EST 2026",
        "Sun Mar  1 08:30:00 UTC 2026",
        "2026/03/01 08:30",
    ],
)
def test_a_time_zone_means_what_people_mean_by_it(parsed, time):
    (entry,) = parsed(f"case,value,unit,time\na,1,s,{time}\n")
    assert entry.origin.time == datetime(2026, 3, 1, 8, 30, tzinfo=UTC)


def test_dates_with_the_year_first_in_two_columns_or_from_windows(parsed):
    (short,) = parsed("case,value,unit,time\na,1,s,26-03-01 08:30\n", dates="ymd")
    (parted,) = parsed("case,value,unit,date,time\na,1,s,2026-03-01,08:30\n")
    assert short.origin.time == parted.origin.time == datetime(2026, 3, 1, 8, 30, tzinfo=UTC)
    windows = parsed(GOOGLE | {"context": {"date": "11/23/19 14:05:09"}})[0]
    assert windows.origin.time == datetime(2019, 11, 23, 14, 5, 9, tzinfo=UTC)


def test_each_header_of_a_joined_file_counts_for_the_rows_below_it(parsed):
    found = parsed("case;value;unit\na;1,5;s\n\ufeffValue;Unit;Case;Better\n2.5;J;b;higher\n")
    assert [(entry.case, entry.value, entry.metric.better) for entry in found] == [
        ("a", 1.5, "lower"),
        ("b", 2.5, "higher"),
    ]


def test_a_part_of_a_joined_file_that_shows_no_spelling_takes_the_others(parsed):
    header = "case;value;unit;time\n"
    last = parsed(f"{header}a;1,5;s;25/03/2026\n{header}b;2,125;s;01/04/2026\n")[-1]
    assert (last.value, last.origin.time.month) == (2.125, 4)


def test_gaps_and_totals_are_skipped_and_named(tmp_path):
    rows = "a,1,s,8\nb,,s,\nc,N/A,s,\na,2,s,16\nTotal,3,,\n,3,s,\nMade by a script\n"
    (file := tmp_path / "file").write_text(f"case,value,unit,size\n{rows}")
    (done,) = as_json("import", file)
    assert done["results"] == 2
    for expected in ('3 was skipped: "b"', '"c" has no value', "like a total", '"size" differs'):
        assert expected in done["note"]


def test_benchfleets_json_takes_the_unit_as_it_is_stated(parsed):
    time, rate = parsed([{"case": "a", "value": 2, "unit": unit} for unit in ("ms", "MB/s")])
    assert (time.value, time.metric.unit, rate.metric.better) == (0.002, "s", "higher")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (
            {"results": [{"command": "a", "median": 1, "parameters": {"n": n}} for n in "12"]},
            ["a/n=1", "a/n=2"],
        ),
        ({"results": [{"command": "a", "median": 1}] * 2}, ["a (1 of 2)", "a (2 of 2)"]),
        *(
            (
                {
                    "benchmarks": [
                        {"name": "a", "real_time": 1, "time_unit": "s", key: n} for n in ns
                    ]
                },
                ["a (1 of 2)", "a (2 of 2)"],
            )
            for key, ns in (("family_index", (0, 0, 1, 1)), ("repetition_index", (0, 1, 0, 1)))
        ),
        ("a time: [1 ms 1 ms 1 ms]\n" * 2, ["a (1 of 2)", "a (2 of 2)"]),
        (
            PYTEST | {"benchmarks": [{"fullname": "t[<f at 0x7f00>]", "stats": {"median": 1}}]},
            ["t[<f>]"],
        ),
    ],
)
def test_different_benchmarks_get_different_names_that_last(parsed, content, names):
    assert [entry.case for entry in parsed(content)] == names


@pytest.mark.parametrize("around", ["{}", '{{"results": {}}}', '{{"benchmarks": {}}}'])
def test_a_long_list_of_wrong_rows_is_refused_at_its_first(tmp_path, around):
    (file := tmp_path / "file").write_text(around.format(json.dumps([{}] * 1000)))
    with pytest.raises(ValidationError) as refusal:
        list(read.entries(file, Spelling()))
    assert refusal.value.error_count() < 5
