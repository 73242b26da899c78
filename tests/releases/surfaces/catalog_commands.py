"""What the commands print that describe the built-in cases, and a saved description of a cpu."""

from pathlib import Path

from releases.transcript import Transcript

CPUINFO = """\
processor\t: {number}
vendor_id\t: GenuineIntel
cpu family\t: 6
model\t\t: 60
model name\t: Example CPU @ 3.00GHz
physical id\t: 0
core id\t\t: {number}
cpu cores\t: 2
flags\t\t: fpu sse sse2 ssse3 sse4_1 sse4_2 avx avx2 fma f16c

"""


def observe():
    Path("cpuinfo").write_text(CPUINFO.format(number=0) + CPUINFO.format(number=1))
    transcript = Transcript()
    transcript.json("probe --from cpuinfo")
    transcript.csv("probe --from cpuinfo", more_rows=True)
    transcript.exits("probe --from absent", 2)
    transcript.json_and_csv("cases bandwidth/read/16KiB unary/convert/f32-qs8/5760")
    transcript.json("cases quantize/requantize/s32-u8/4194304 matmul/gemm/f32/64x64x64/threads=all")
    transcript.exits("cases no/such/case", 2)
    transcript.exits("--version")
    return transcript.steps
