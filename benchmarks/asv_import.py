"""Times the import of a made-up asv history of a million results.

python benchmarks/asv_import.py FOLDER
"""

import hashlib
import json
import random
import subprocess
import sys
import time
from pathlib import Path

from gates.tools import program

COMMITS, BENCHMARKS, PARAMETERS = 2000, 100, 5
COLUMNS = ["result", "params", "version", "started_at"]


def write_history(machine):
    machine.mkdir(parents=True)
    (machine / "machine.json").write_text("{}")
    chance, params = random.Random(0), [list(map(str, range(PARAMETERS)))]
    for day in range(COMMITS):
        commit, date = hashlib.sha1(bytes(day)).hexdigest(), 1.5e12 + day * 86_400_000
        results = {
            f"suite.time_{number}": [
                [chance.gauss(1e-3, 2e-5) for _ in params[0]],
                params,
                "1",
                date + number,
            ]
            for number in range(BENCHMARKS)
        }
        head = {"version": 2, "commit_hash": commit, "date": date, "env_name": "py3"}
        file = machine / f"{commit[:8]}-py3.json"
        file.write_text(json.dumps(head | {"result_columns": COLUMNS, "results": results}))


def main():
    folder = Path(sys.argv[1]).absolute()
    write_history(folder / "results/machine")
    started = time.monotonic()
    command = [program("benchfleet"), "import", folder / "results", f"--db=sqlite:///{folder}/db"]
    subprocess.run(command, check=True)
    print(f"{time.monotonic() - started:.0f} s, with the search for changes")


if __name__ == "__main__":
    main()
