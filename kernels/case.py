"""Parses and formats the names of cases."""

import re
from dataclasses import dataclass, fields, replace
from typing import Literal

from benchfleet.kernels.gpu.names import BACKENDS, CPU, WGPU, normalize_devices
from benchfleet.kernels.vector.target import level_name

Threads = int | Literal["all"]

CORE_ROLES = ("performance", "balanced", "efficiency")
MAX_THREADS = 4096  # The largest count that a name may ask for.
_UNITS = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}


class BadCase(ValueError):
    """Raised for a name or setting that no case can have."""


@dataclass(frozen=True)
class Settings:
    """Settings say how a case runs. Those that are not the default are appended to its name."""

    threads: Threads = 1
    isa: str | None = None
    core: str = "performance"
    memory: str = "local"
    device: str = CPU
    backend: str | None = None  # On a device, None is wgpu.

    def with_text(self, key: str, text: str) -> "Settings":
        if key == "threads":
            return replace(self, threads=parse_threads(text))
        if key == "device":
            if not (device := normalize_devices(text)):
                raise BadCase(
                    f'unknown device "{text}": use gpu, gpu2, software, all, or a set like cpu+gpu'
                )
            return replace(self, device=device)
        if key == "isa":
            try:
                return replace(self, isa=level_name(text))
            except ValueError as error:
                raise BadCase(error) from None
        choices = {"core": CORE_ROLES, "memory": ("local", "remote"), "backend": BACKENDS}
        if key not in choices:
            raise BadCase(
                f'unknown setting "{key}": use threads, device, isa, {", ".join(choices)}'
            )
        if text not in choices[key]:
            raise BadCase(f'unknown {key} "{text}": use {", ".join(choices[key])}')
        return replace(self, **{key: None if text == WGPU else text})  # type: ignore[arg-type]

    def __str__(self) -> str:
        pairs = ((field, getattr(self, field.name)) for field in fields(self))
        return "".join(f"/{field.name}={value}" for field, value in pairs if value != field.default)


@dataclass(frozen=True)
class Case:
    suite: str
    op: str
    dtype: str | None = None  # One type, or input and output joined by a hyphen.
    shape: tuple[int, ...] = ()  # Elements; in a case without a dtype, bytes.
    settings: Settings = Settings()

    def __str__(self) -> str:
        parts = (self.suite, self.op, self.dtype, self.size)
        return "/".join(part for part in parts if part) + str(self.settings)

    @property
    def size(self) -> str:
        in_bytes = self.shape and not self.dtype
        return format_bytes(self.shape[0]) if in_bytes else "x".join(map(str, self.shape))

    @property
    def params(self) -> dict[str, str | int]:
        """Return the parts of the name, for filtering."""
        params: dict[str, str | int] = {"op": self.op}
        if self.dtype:
            params["dtype"] = self.dtype
        if len(self.shape) == 1:
            params["elements" if self.dtype else "bytes"] = self.shape[0]
        elif self.shape:
            params |= zip(self._axes, self.shape, strict=True)
        settings = {key: value for key, value in vars(self.settings).items() if value is not None}
        return params | settings

    @property
    def has_weights(self) -> bool:
        """Whether it multiplies a language model's weights, which are packed beforehand."""
        return self.op in ("decode", "prefill") or self.dtype == "q4"

    @property
    def _axes(self) -> tuple[str, ...]:
        if self.suite == "matmul":
            return (
                ("m", "n", "k")
                if self.has_weights
                else ("batch", "m", "k", "n")[-len(self.shape) :]
            )
        if self.op == "attention":
            return "heads", "tokens", "head_size"
        return ("outer", "axis", "inner") if self.suite == "tensor" else ("rows", "columns")

    @property
    def on_device(self) -> bool:
        return self.settings.device != CPU

    def with_settings(self, **changes: object) -> "Case":
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]


def parse_threads(text: str) -> Threads:
    if text == "all":
        return "all"
    if not re.fullmatch(r"[0-9]{1,4}", text) or not 1 <= int(text) <= MAX_THREADS:
        raise BadCase(f'"{text}" is not a thread count: use 1 to {MAX_THREADS}, or all')
    return int(text)


def parse_shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]{0,11}(x[1-9][0-9]{0,11})*", text):
        raise BadCase(f'"{text}" is not a size: use whole numbers above 0, as in 64 or 64x64x64')
    return tuple(map(int, text.split("x")))


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,10})?)(KiB|MiB|GiB)", text)
    if not match:
        raise BadCase(f'"{text}" is not a size: use KiB, MiB or GiB, as in 48KiB or 1.5MiB')
    return round(float(match[1]) * _UNITS[match[2]])


def format_bytes(count: int) -> str:
    """Format a size in the largest unit that makes it a multiple of a half, as in 1.5MiB."""
    for unit, factor in _UNITS.items():
        if count >= factor and 2 * count % factor == 0:
            return f"{count / factor:.12g}{unit}"
    return f"{count / 1024:.12g}KiB"
