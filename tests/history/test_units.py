import pytest

from benchfleet.agent.formats.units import conversion, metric_for


@pytest.mark.parametrize(
    ("unit", "into", "factor"),
    [
        ("MBps", "Mbps", 8),
        ("MB/s", "Mb/s", 8),
        ("Gbit/s", "MBps", 125),
        ("mbps", "Mbps", 1),
        ("MBPS", "Mbps", None),
        ("mb/s", "MB/s", None),
        ("Mb", "MB", None),
        ("KiB/op", "B/op", 1024),
        ("ops/hr", "ops/s", 1 / 3600),
        ("ops/day", "ops/hr", 1 / 24),
        ("hr/op", "s", 3600),
        ("GFLOPS", "MFLOP/s", 1000),
        ("GFLOPS", "GFLOP", None),
        ("iops", "ops", None),
        ("mWh", "MWh", 1e-9),
        ("ms/token", "us/token", 1000),
        ("Melem/s", "elements/s", 1e6),
    ],
)
def test_only_units_of_one_kind_convert(unit, into, factor):
    assert conversion(unit, into) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("better", "units"),
    [
        ("higher", "ops/hr ops/day MBps tokens/s H/s bytes/cycle ops/J fps kHz"),
        ("lower", "ns/op ms/token day/op B/op KiB allocs/op cycles J peak-RSS-bytes errors/s"),
        ("unknown", "% 1 unit score hit-ratio rows ns/day GFLOP"),
    ],
)
def test_a_direction_comes_from_the_unit_or_is_unknown(better, units):
    assert {unit: metric_for(unit, "")[0].better for unit in units.split()} == dict.fromkeys(
        units.split(), better
    )


def test_a_file_or_a_known_metric_gives_the_direction_that_the_unit_lacks():
    assert metric_for("%", "Higher is better")[0].better == "higher"
    assert metric_for("1", "", "allocations")[0].better == "lower"
    assert metric_for("%", "unknown")[0].better == "unknown"
