import re
import subprocess
import sys

import pytest

from benchfleet.orchestrator.api import BadInput, Client
from support import needs


@pytest.mark.full
def test_the_documented_example_measures_this_machine_twice_in_one_process():
    example = re.search(
        r"```python\n(.*?)```", (needs.REPOSITORY / "docs/api.md").read_text(), re.DOTALL
    )[1]
    done = subprocess.run(
        [sys.executable, "-c", example * 2], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("unary/sigmoid/f32/3840") == 2


def test_without_a_fleet_nothing_is_queued_for_nobody():
    with Client() as client:
        with pytest.raises(BadInput, match="no fleet"):
            client.submit("unary")
        with pytest.raises(BadInput, match="unknown profile"):
            client.run(profile="slow")
        with pytest.raises(BadInput, match="the only node lacks"):
            client.run(on="cores>99999")
        assert client.results().empty and "value" in client.results()
