"""llama-bench's JSON. A case is MODEL/TEST/SETTINGS, and its value is the mean of tokens/s."""

import json
import re
from collections import defaultdict
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.entry import Entry, Items, KnownDevice, Moment, Origin
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for

# The values that a setting has had by default, in any version. Any other is part of a case's name.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "n_batch": (2048,),
    "n_ubatch": (512,),
    "n_gpu_layers": (-1, 99),
    "cpu_mask": ("0x0",),
    "poll": (50,),
    "type_k": ("f16",),
    "type_v": ("f16",),
    "split_mode": ("layer",),
    "flash_attn": (-1, False),  # It is a number since "auto" became its default, and 0 is then off.
    "tensor_split": ("0.00",),
    "use_mmap": (True,),
    "repack": (True,),
    "mul_mat_q": (True,),
}
_USUAL_DEFAULTS = (0, False, "", "auto", "none", None)
_NOT_SETTINGS = re.compile(r"build_.*|model_.*|(avg|stddev|samples)_.s")


class _Test(BaseModel):
    model_config = ConfigDict(extra="allow", protected_namespaces=())
    build_commit: str = ""
    cpu_info: str = ""
    gpu_info: str = ""
    backends: str = ""
    model_filename: str
    n_threads: Annotated[int, Field(ge=1, lt=1 << 31)]
    n_prompt: int
    n_gen: int
    n_depth: int = 0
    test_time: Moment | None = None
    avg_ts: FiniteFloat
    samples_ts: Items[FiniteFloat] = []

    @property
    def settings(self) -> dict[str, Any]:
        extra = (self.model_extra or {}).items()
        return {key: value for key, value in extra if not _NOT_SETTINGS.fullmatch(key)}


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "avg_ts" in first


def read(document: Any, spelling: Spelling) -> list[Record]:
    tests = TypeAdapter(Items[_Test]).validate_python(document)
    tried = defaultdict[tuple[str, str], set[str]](set)  # By build and setting.
    for test in tests:
        for key, value in test.settings.items():
            tried[test.build_commit, key] |= {json.dumps(value)} & _defaults(key)
    # Where two values that have both been defaults are compared, the name has to show them.
    compared = {key for (_, key), values in tried.items() if len(values) > 1}
    return with_namesakes_apart(Record.of(_entry(test, compared)) for test in tests)


def _defaults(key: str) -> set[str]:
    """Return them as JSON, in which 0 is not false."""
    return set(map(json.dumps, _DEFAULTS.get(key, _USUAL_DEFAULTS)))


def _name(test: _Test, compared: set[str]) -> str:
    model = re.split(r"[/\\]", test.model_filename)[-1].removesuffix(".gguf")
    counts = (("pp", test.n_prompt), ("tg", test.n_gen))
    work = "+".join(f"{kind}{count}" for kind, count in counts if count)
    depth = f"@d{test.n_depth}" if test.n_depth else ""
    settings = (
        f"{key}={int(value) if isinstance(value, bool) else value}"
        for key, value in sorted(test.settings.items())
        if key in compared or json.dumps(value) not in _defaults(key)
    )
    parts = (model, work + depth, test.backends, f"threads={test.n_threads}", *settings)
    return "/".join(filter(None, parts))


def _entry(test: _Test, compared: set[str]) -> Entry:
    origin = Origin(
        time=test.test_time,
        revision=None if test.build_commit in ("", "unknown") else test.build_commit,
        cpu=named_cpu(test.cpu_info),
        device=KnownDevice(test.gpu_info) if test.gpu_info.strip() else None,
    )
    metric, _ = metric_for("tokens/s", "")
    name = _name(test, compared)
    return Entry(name, origin, test.avg_ts, metric, samples=test.samples_ts, threads=test.n_threads)
