"""What a recording of perf says about the time in which it took no sample."""

import pytest

from benchfleet.agent.profilers.perf import Recording
from benchfleet.agent.profilers.stacks import UNSAMPLED


def recording(milliseconds):
    place = ("/usr/bin/bench", 0, "work")
    return Recording([(at / 1000, (place,)) for at in milliseconds], sees_kernel=True, rate=1000)


def test_time_without_samples_is_charged_to_waiting_and_not_to_a_function(tmp_path):
    asleep_a_quarter = recording(at for at in range(1000) if at % 4)
    for spans in ([(0, 1)], [(0, 0.2), (0.6, 1)], asleep_a_quarter.spans):
        profile = asleep_a_quarter.real_time_profile(tmp_path, spans)
        assert profile.stacks[UNSAMPLED] / profile.total == pytest.approx(0.25, abs=0.01)


def test_a_busy_or_empty_recording_has_no_waiting(tmp_path):
    for found in (recording(range(1000)), recording([])):
        assert UNSAMPLED not in found.real_time_profile(tmp_path, found.spans).stacks
