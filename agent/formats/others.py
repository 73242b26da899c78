"""Names the formats that benchfleet knows of and cannot read, with a way on where there is one."""

import re
from itertools import chain
from pathlib import Path

import webencodings

_OPENING = 1 << 16  # The bytes of a file that are searched.
_BINARY = {
    b"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel file: save it as CSV",
    b"SQLite format 3": "an SQLite database: if it is benchfleet's, name it with --db",
    b"PAR1": "a Parquet file: save it as CSV",
    b"PERFILE2": "perf's recording, which is a profile",
    b"\x28\xb5\x2f\xfd": "a file compressed by zstd: unpack it",
    b"\xfd7zXZ": "a file compressed by xz: unpack it",
}
# Each of these matches, from its start, one line of console output or the header of a table.
_IN_A_LINE = (
    (r".*benchmark name +samples +iterations", "Catch2's console output: use -r xml"),
    (r"Benchmark .* Mode +(Cnt|Samples) +Score|# JMH ", "JMH's text: use -rf json"),
    (
        r"Benchmark +Time +CPU +Iterations|name,iterations,real_time",
        "Google Benchmark's text or CSV: use --benchmark_out",
    ),
    (r"-+ benchmark.*: \d+ tests -+", "pytest-benchmark's table: use --benchmark-json"),
    (r"name,min,max,mean,stddev", "pytest-benchmark's CSV: use --benchmark-json"),
    (r".*Mean \+- std dev", "pyperf's text: use -o FILE"),
    (r".* loops?, best of \d+: ", "timeit's text: use pyperf timeit -o FILE"),
    (r"\[ ?\d+\.\d+%\] ·", "asv's console output: name its results folder"),
    (
        r".*Time \((mean ±|abs ≡)|command,mean,stddev|\| Command \| Mean",
        "hyperfine's text, CSV or Markdown: use --export-json",
    ),
    (r".*sec/op +│|.*old time/op +new time/op", "benchstat's table: import the files that it read"),
    (
        r"group,function,value,throughput_num",
        "criterion's raw.csv by itself: name the folder target/criterion",
    ),
    (
        r'.*"reason": ?"benchmark-complete"',
        "cargo-criterion's JSON: import its text, or use --output-format bencher",
    ),
    (r'.*"type": ?"bench", ?"name"', "the JSON of Rust's own harness: import its text"),
    (r".*fastest +│ slowest +│", "divan's table"),
    (
        r"(Estimated Cycles|Instructions): +\d|======= [A-Z]+ =====",
        "the text of iai, Iai-Callgrind or Gungraun",
    ),
    (r"user +system +total +real$", "the text of Ruby's Benchmark"),
    (r".*\(RunTime\): \d", "the text of Dart's benchmark_harness"),
    (
        r'"Benchmark"[,;]"Mode".*"Mean"',
        "the CSV of JMH before 1.0: rename its column Mean to Score",
    ),
    (r".*ops/sec ±.*runs sampled", "Benchmark.js's text"),
    (r".* hz +min +max +mean +p75", "Vitest's table"),
    (r"benchmark +(avg \(min|time/iter \(avg|time \(avg)", "the table of mitata or deno bench"),
    (r"\| +Method +\|.*\bMean +\||Method[,;]Job[,;]", "BenchmarkDotNet's table or CSV"),
    (r'\|.*/op \|.*err% \||"title";"name";"unit"', "nanobench's table or CSV"),
    (r"BenchmarkTools\.Trial", "the text of Julia's BenchmarkTools"),
    (r".*i/100ms$", "the text of Ruby's benchmark-ips"),
    (r"Name +ips +average +deviation", "Benchee's table"),
    (r"Name,Mean(,MeanLB| \(ps\))", "the CSV of Haskell's criterion or tasty-bench"),
    (r"SUCCESS: .* on luau", "the text of Luau's benchmarks"),
    (r".*Performance counter stats for", "perf stat's text"),
    (
        r"\| model +\|.*t/s \||build_commit,build_number",
        "llama-bench's table or CSV: use -o json",
    ),
    (r"checkasm: |name[,\t]suffix[,\t]", "checkasm's text or CSV: use --json"),
    (r"Requests/sec: +\d|Requests per second: +\d", "the text of wrk, hey or ab"),
    (r"Function +Best Rate MB/s", "STREAM's text"),
    (r"timeStamp,elapsed,label", "JMeter's CSV"),
)
_IN_A_FILE = (
    (r'"HostEnvironmentInfo"', "BenchmarkDotNet's JSON"),
    (r'"creator":\s*\{\s*"name":\s*"[\w-]*codspeed', "CodSpeed's JSON"),
    (r'"test-run"\s*:', "Catch2's JSON, which holds no benchmarks: use -r xml"),
    (r'"BenchmarkTools"\s*:', "the JSON of Julia's BenchmarkTools"),
    (r'"median\(elapsed\)"\s*:', "nanobench's JSON: render its pyperf template"),
    (r'"filepath"\s*:[^{]*"groups"\s*:', "Vitest's JSON"),
    (r'"runtime"\s*:\s*"Deno', "deno bench's JSON"),
    (r'"root_group"\s*:|"http_req_duration"', "k6's JSON"),
    (r'"fio version"\s*:', "fio's JSON"),
    (r'"test_start"\s*:', "iperf3's JSON"),
    (r'"lighthouseVersion"\s*:', "Lighthouse's JSON"),
    (r'"cpuCoreCount"\s*:', "the JSON of Android's Jetpack Benchmark"),
    (r'"benchmark_exe"\s*:', "the JSON of Iai-Callgrind or Gungraun"),
    (r'"compile_time"\s*:|"exec_time"\s*:', "the JSON of LLVM's test suite"),
    (r'"Suites"\s*:\s*\[\s*\{\s*"Goos"', "gobenchdata's JSON: import the text of go test"),
    (r"<PhoronixTestSuite>", "the Phoronix Test Suite's XML"),
    (
        r'"point_estimate"\s*:|"sampling_mode"\s*:|"full_id"\s*:',
        "one of criterion's files by itself: name the folder target/criterion",
    ),
    (
        r'"param_names"\s*:|"num_cpu"\s*:|"benchmark_dir"\s*:',
        "a part of asv's set-up: name its results folder",
    ),
    (r"(?i:^\s*<(!DOCTYPE )?html)", "a web page"),
)
_ANY_IN_A_LINE = re.compile("|".join(sign for sign, _ in _IN_A_LINE))


def name_in(line: str) -> str | None:
    """Return the format that one line of console output belongs to."""
    if not _ANY_IN_A_LINE.match(line):
        return None
    return next(name for sign, name in _IN_A_LINE if re.match(sign, line))


def name_of(path: Path) -> str | None:
    """Return the format of a file or a folder."""
    if path.is_dir():
        if (path / "index.json").exists() and (path / "graphs").is_dir():
            return "asv's published site: name its results folder"
        has_cbor = any(path.rglob("benchmark.cbor"))
        return "cargo-criterion's folder: import its text" if has_cbor else None
    with path.open("rb") as file:
        opening = file.read(_OPENING)
    text, _ = webencodings.decode(opening, "utf-8")
    binary = (name for start, name in _BINARY.items() if opening.startswith(start))
    in_file = (name for sign, name in _IN_A_FILE if re.search(sign, text))
    in_line = (name_in(line[:1000].strip()) for line in text.splitlines())
    return next(filter(None, chain(binary, in_file, in_line)), None)
