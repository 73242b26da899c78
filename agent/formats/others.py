"""Names the formats that benchfleet knows of and cannot read, with a way on where there is one."""

import re
from pathlib import Path

_SIGNS = (
    (rb"^PK\x03\x04", "a zip archive or a spreadsheet: unpack it, or save it as CSV"),
    (rb"^SQLite format 3", "an SQLite database: if it is benchfleet's, name it with --db"),
    (rb'"HostEnvironmentInfo"', "BenchmarkDotNet's JSON"),
    (rb'"creator":\s*\{\s*"name":\s*"[\w-]*codspeed', "CodSpeed's JSON"),
    (rb'"test-run"\s*:', "Catch2's JSON, which holds no benchmarks: use -r xml"),
    (rb"benchmark name +samples +iterations", "Catch2's console output: use -r xml"),
    (
        rb'^"Benchmark"[,;]"Mode"|^Benchmark .* Mode +(Cnt|Samples) +Score|^# JMH ',
        "JMH's text or CSV: use -rf json",
    ),
    (
        rb"^Benchmark +Time +CPU +Iterations|^name,iterations,real_time",
        "Google Benchmark's text or CSV: use --benchmark_out",
    ),
    (rb"^-+ benchmark.*: \d+ tests -+", "pytest-benchmark's table: use --benchmark-json"),
    (rb"^test .* bench: +[\d,.]+ ns/iter", "the output of Rust's own bench harness"),
    (rb"Mean \+- std dev", "pyperf's text: use -o FILE"),
    (rb"Time \(mean \xc2\xb1 ", "hyperfine's text: use --export-json"),
    (
        rb"sec/op +\xe2\x94\x82|old time/op +new time/op",
        "benchstat's table: import the files that it read",
    ),
    (
        rb'"param_names"\s*:|"num_cpu"\s*:|"benchmark_dir"\s*:',
        "a part of asv's set-up: name its results folder",
    ),
)


def name_of(path: Path) -> str | None:
    if path.is_dir():
        published = (path / "index.json").exists() and (path / "graphs").is_dir()
        return "asv's published site: name its results folder" if published else None
    with path.open("rb") as file:
        opening = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf")
    return next((name for sign, name in _SIGNS if re.search(sign, opening, re.MULTILINE)), None)
