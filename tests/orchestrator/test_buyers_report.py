"""`benchfleet report`, on made-up results: every rate is 10¹⁰ a second for each of four threads."""

from dataclasses import replace

import pytest

from benchfleet.agent.formats.entry import KnownDevice
from benchfleet.agent.machine.energy import WATTS
from benchfleet.agent.machine.model import CoreType
from benchfleet.kernels.matmul.cases import NO_MATRIX_UNIT
from benchfleet.orchestrator.model.capabilities import POWER, PRICE, amount
from benchfleet.orchestrator.store.database import Database
from support.in_process import as_json, benchfleet
from support.latest_results import add
from support.simulation import AVX512, NEON, machine

CASES = [
    "bandwidth/read/256MiB",
    "bandwidth/read/64MiB/threads=all",
    *(f"matmul/peak/{dtype}/threads=all" for dtype in ("f64", "f32", "bf16", "s8")),
    "matmul/decode/q4/14336x1x4096/threads=all",
]
VNNI = machine(features=(*AVX512, "avx512vnni"))
GENERATING, PROMPT = "generating, 4-bit weights", "reading a prompt, 8-bit weights"


@pytest.fixture
def measured(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{tmp_path}/lab.db")

    def store(node, speed=1, cases=CASES, hardware=VNNI, **fields):
        with Database(url) as database, database.writing() as transaction:
            add(transaction, node, cases, speed, hardware=hardware, **fields)

    return store


def figures(*arguments):
    return {row["figure"]: row for row in as_json("report", *arguments)}


def test_bandwidth_bounds_generating_and_the_peak_a_prompt(measured):
    measured("a")
    found = figures()
    assert found["memory bandwidth, one core"]["value"] == pytest.approx(1e10)
    assert found[GENERATING]["value"] == pytest.approx(4e10 / (8e9 * 18 / 32))
    assert found[PROMPT]["value"] == pytest.approx(4e10 / (2 * 8e9))
    assert (found[GENERATING]["basis"], found["s8 peak"]["basis"]) == ("bound", "measured")
    assert figures("--model-size", 1)[PROMPT]["value"] == pytest.approx(20)


def test_machines_stand_side_by_side_and_a_bound_is_marked(measured, tmp_path):
    measured("a")
    measured("b", 2)
    page = benchfleet("report", "b", "a", "--html", tmp_path / "page.html").stdout
    (line,) = (line for line in page.splitlines() if line.startswith(GENERATING))
    assert line.split()[3:] == ["≤", "17.8", "tokens/s", "≤", "8.89", "tokens/s"]
    assert "upper bound" in page and "≤ 17.8 tokens/s" in (tmp_path / "page.html").read_text()


def test_forty_machines_have_a_row_each(measured):
    for number in range(40):
        measured(f"node-{number}", 1 + number, cases=CASES[1:])
    lines = benchfleet("report").stdout.splitlines()
    assert max(len(line) for line in lines if line.startswith(("machine", "node-3 "))) <= 120
    assert any(line.startswith("node-1 ") and "≤ 17.8 tokens/s" in line for line in lines)
    assert sum("have no result" in line for line in lines) == 1


def test_a_cpus_name_stays_text_in_the_page(measured, tmp_path):
    measured("a", hardware=machine("<b>Example</b>"))
    benchfleet("report", "--html", tmp_path / "page.html")
    assert "&lt;b&gt;Example" in (tmp_path / "page.html").read_text()


def test_a_price_a_power_and_measured_energy_give_figures_for_value(measured):
    measured("a", counters={WATTS: 50})
    found = figures("--price", "a=$4,000", "--power", "a=200 W")
    per = {"dollar": 4000, "rated watt": 200, "measured watt of the CPU": 50}
    for name, divisor in per.items():
        assert found[f"f32 peak, per {name}"]["value"] == pytest.approx(4e10 / divisor)
    assert found[f"{GENERATING}, per dollar"]["basis"] == "bound"
    assert "$0.35" in benchfleet("report", "--price", "a=0.35").stdout


@pytest.mark.parametrize("text", ["0", "-3", "4,20", "1.234", "1e9", "nan", "€40", ""])
def test_an_amount_that_may_mean_something_else_is_not_read(text):
    assert amount(PRICE, text) is amount(POWER, text) is None


def test_weights_that_do_not_fit_in_memory_have_no_bound(measured):
    measured("a")
    done = benchfleet("report", "--model-size", 20, "--format", "json")
    assert GENERATING in done.stdout and "8-bit weights" not in done.stdout
    assert "8-bit and bf16 weights do not fit" in done.stderr


def test_a_sweep_that_fits_the_cache_is_not_memory_and_the_page_says_what_to_run(measured):
    kind = CoreType("Example", 4, caches={"l3": 300 << 20})
    measured("a", hardware=replace(VNNI, cpu=replace(VNNI.cpu, core_types=(kind,))))
    page = " ".join(benchfleet("report").stdout.split())
    assert "memory bandwidth" not in page and GENERATING not in page
    assert "benchfleet run bandwidth/read/1280MiB bandwidth/read/512MiB/threads=all" in page


def test_a_peak_that_leaves_out_a_matrix_unit_bounds_no_prompt(measured):
    with_amx = machine(features=(*AVX512, "avx512vnni", "amx"))
    measured("mac", hardware=machine("Apple M4", NEON))
    measured("before", hardware=with_amx, reason=f"{NO_MATRIX_UNIT} (AMX)")
    measured("now", hardware=with_amx)
    assert [PROMPT in figures(node) for node in ("mac", "before", "now")] == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["b"], 'no node "b"'),
        (["--price", "b=5"], 'no node "b"'),
        (["--price", "4200"], "NODE=4200"),
        (["--model-size", "0"], "weights"),
        (["--model-size", "nan"], "weights"),
    ],
)
def test_bad_input_is_named(arguments, cause, measured):
    measured("a")
    assert cause in benchfleet("report", *arguments, status=2).stderr


def test_a_gpus_roofline_is_its_largest_copy_and_its_fastest_product_of_each_type(measured):
    card = KnownDevice("Card", "key", "discrete")
    product = "matmul/{}/4096x4096x4096/device=gpu"
    portable = ["bandwidth/copy/256MiB/device=gpu", product.format("gemm/f32")]
    measured("a", 9, portable, device=card)
    assert "no result from its matrix units" in benchfleet("report").stdout
    native = ["bandwidth/copy/1GiB/device=gpu", product.format("gemm/bf16")]
    measured("a", 5, [f"{name}/backend=triton" for name in native], device=card)
    measured("a", 6, [product.format("torch/bf16")], device=card)
    assert {name: row["value"] for name, row in figures().items()} == pytest.approx(
        {
            "gpu: memory bandwidth": 5e10,
            "gpu: fastest f32 product": 9e10,
            "gpu: fastest bf16 product": 6e10,
        }
    )
    assert "matrix units" not in benchfleet("report").stdout
