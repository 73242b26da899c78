"""The GitHub Action's inputs and outputs."""

import yaml
from releases.promises import MayGrow, MayShrink

from support import needs


def observe():
    action = yaml.safe_load((needs.REPOSITORY / "action.yml").read_text())
    inputs = action["inputs"]
    return {
        "inputs": MayGrow(inputs),
        "required": MayShrink(name for name in inputs if inputs[name].get("required")),
        # The Action promises to find a base by itself, but not which expression does that.
        "defaults": {name: inputs[name].get("default") for name in inputs if name != "base"},
        "outputs": MayGrow(action["outputs"]),
    }
