"""The version of the kernels: a hash of their source."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def fingerprint() -> str:
    """It keys the compile cache too, since Numba does not notice a change in an imported file."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".wgsl"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
