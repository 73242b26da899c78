"""Names of ARM cores, which Linux gives only as implementer and part numbers."""

_ARM, _APPLE = 0x41, 0x61
_PARTS = {
    _ARM: {
        0xB76: "ARM1176", 0xC05: "Cortex-A5", 0xC07: "Cortex-A7", 0xC08: "Cortex-A8",
        0xC09: "Cortex-A9", 0xC0D: "Cortex-A12", 0xC0E: "Cortex-A17", 0xC0F: "Cortex-A15",
        0xD03: "Cortex-A53", 0xD04: "Cortex-A35", 0xD05: "Cortex-A55", 0xD07: "Cortex-A57",
        0xD08: "Cortex-A72", 0xD09: "Cortex-A73", 0xD0A: "Cortex-A75", 0xD0B: "Cortex-A76",
        0xD0C: "Neoverse-N1", 0xD0D: "Cortex-A77", 0xD40: "Neoverse-V1", 0xD41: "Cortex-A78",
        0xD42: "Cortex-A78AE", 0xD44: "Cortex-X1", 0xD46: "Cortex-A510", 0xD47: "Cortex-A710",
        0xD48: "Cortex-X2", 0xD49: "Neoverse-N2", 0xD4B: "Cortex-A78C", 0xD4C: "Cortex-X1C",
        0xD4D: "Cortex-A715", 0xD4E: "Cortex-X3", 0xD4F: "Neoverse-V2", 0xD80: "Cortex-A520",
        0xD81: "Cortex-A720", 0xD82: "Cortex-X4", 0xD83: "Neoverse-V3AE", 0xD84: "Neoverse-V3",
        0xD85: "Cortex-X925", 0xD87: "Cortex-A725", 0xD8E: "Neoverse-N3",
    },
    0x43: {0x0AF: "ThunderX2"},
    0x46: {0x001: "A64FX"},
    0x48: {0xD01: "TaiShan-v110"},
    0x4E: {0x004: "Carmel", 0x010: "Olympus"},
    0x51: {0x001: "Oryon"},
    0xC0: {0xAC3: "Ampere-1", 0xAC4: "Ampere-1a"},
}  # fmt: skip

# An Apple chip's efficiency core has this part number, and its performance core the next.
_APPLE_CHIPS = {
    0x022: "M1", 0x024: "M1 Pro", 0x028: "M1 Max", 0x032: "M2", 0x034: "M2 Pro", 0x038: "M2 Max",
}  # fmt: skip
_APPLE_CORES = {"M1": ("Icestorm", "Firestorm"), "M2": ("Blizzard", "Avalanche")}
_LITTLE = {"A7", "A35", "A53", "A55", "A510", "A520", "Icestorm", "Blizzard"}


def apple_chip(implementer: int, part: int) -> str | None:
    return _APPLE_CHIPS.get(part & ~1) if implementer == _APPLE else None


def core_name(implementer: int, part: int) -> str:
    if chip := apple_chip(implementer, part):
        return _APPLE_CORES[chip[:2]][part & 1]
    return _PARTS.get(implementer, {}).get(part, f"ARM {implementer:#04x}:{part:#05x}")


def core_rank(name: str) -> int:
    """Return a rank that orders the core types of one chip, from 0 for a little core."""
    return 0 if name.removeprefix("Cortex-") in _LITTLE else 2 if "Cortex-X" in name else 1
