"""benchfleet.toml, `init`, and snapshots."""

import io
import random
import re
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.builds import archive
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.projects import config
from benchfleet.orchestrator.services.sources.project_file import read_config
from support import needs

SUITE = '[[suite]]\nname = "s"\nkind = "command"\ncommand = "true"\n'
GOOD = f'project = "p"\n{SUITE}'


def read(path):
    return config.parse(read_config(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUITE, "project: this key is needed"),
        ('project = "p"', "suite: this key is needed"),
        (
            GOOD.replace("[[suite]]", "[suite]"),
            "suite: expected a list; a suite is written [[suite]]",
        ),
        (
            GOOD.replace('"command"', '"cmd"'),
            "suite[1].kind: expected one of google-benchmark, python",
        ),
        (GOOD + 'timout = "1s"', 'suite[1].timout: unknown key; did you mean "timeout"?'),
        (GOOD + 'timeout = "soon"', 'suite[1].timeout: "soon" is not a length of time'),
        (GOOD + 'on = "avx3"', 'suite[1].on: unknown feature "avx3"'),
        (GOOD + SUITE, 'two suites are named "s"'),
        (GOOD + "[gate]\nthreshold = 0.02", 'gate.threshold: "0.02" is not a percentage like 2%'),
        (GOOD + "[gate", "is not valid TOML: Expected ']'"),
        ('project = "p"\n[[suite]]\nname = "s"\nkind = "python"\npath = "../x"', "within the repo"),
    ],
)
def test_a_mistake_is_reported_with_its_key_and_what_was_expected(tmp_path, text, message):
    (tmp_path / config.FILE).write_text(text)
    with pytest.raises(BadInput, match=re.escape(message)):
        read(tmp_path / config.FILE)


def test_a_file_saved_on_windows_reads_the_same():
    saved = ("\ufeff" + GOOD.replace("\n", "\r\n")).encode()
    assert config.parse(config.decode(saved)) == config.parse(GOOD)


def test_this_repositorys_own_file_is_sound():
    assert read(needs.REPOSITORY / config.FILE).suite[0].kind == "built-in"


@pytest.mark.parametrize(
    ("example", "build", "suites"),
    [
        (
            "python-extension",
            "",
            [("python", "benchmarks"), ("pytest", "tests/test_speed.py")],
        ),
        ("google-benchmark", "cmake", [("google-benchmark", "build/**/bench_runs")]),
        (None, "", [("python", "benchmarks")]),
    ],
)
def test_init_fits_what_it_finds_and_overwrites_nothing(repo, example, build, suites):
    project = repo({config.FILE: None} if example else {}, example=example)
    project.run("init")
    found = read(project.folder / config.FILE)
    places = [(suite.kind, getattr(suite, "path", None) or suite.command) for suite in found.suite]
    assert places == suites
    assert build in found.build.get("", "") and ("-falign" in str(found.env)) == bool(example)
    assert found.install == ([".", "pytest"] if example == "python-extension" else [])
    assert "exists" in project.run("init", status=2).stderr


def test_a_snapshot_depends_on_content_alone_and_unpacks_whole(tmp_path):
    (tmp_path / "run").write_text("x")
    (tmp_path / "run").chmod(0o700)
    (tmp_path / "link").symlink_to("/usr")
    files = {"bin/run": tmp_path / "run", "a/link": tmp_path / "link"}
    packed = archive.pack(files)
    (tmp_path / "run").touch()
    assert archive.pack(files) == packed
    archive.unpack(packed, out := tmp_path / "out")
    assert (out / "bin/run").stat().st_mode & 0o100 and str((out / "a/link").readlink()) == "/usr"


def test_a_snapshot_compresses_text_beside_images_and_is_a_tar_to_other_tools(tmp_path):
    contents = {"image": random.Random(0).randbytes(300_000), "text": b"line\n" * 600_000}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    packed = archive.pack({name: tmp_path / name for name in contents})
    assert len(packed) < 500_000
    assert archive.read_file(packed, "text", 1 << 30) == contents["text"]
    assert subprocess.check_output(["tar", "-xzOf", "-"], input=packed) == b"".join(
        contents.values()
    )


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "", "OUT"]), min_size=1, max_size=3).map(
    "/".join
)
TYPES = st.sampled_from([tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE])


@given(st.lists(st.tuples(PATHS, TYPES, PATHS), max_size=4))
def test_a_snapshot_cannot_write_outside_its_folder(tmp_path_factory, members):
    top = tmp_path_factory.mktemp("top")
    inside, outside, packed = top / "1/2/3/in", top / "out", io.BytesIO()
    for folder in (inside, outside):
        folder.mkdir(parents=True)
    members = [("b", tarfile.SYMTYPE, "OUT"), *members]
    with tarfile.open(fileobj=packed, mode="w:gz") as made:
        for name, kind, target in members:
            member = tarfile.TarInfo(
                name.replace("OUT", str(outside))
                if name.strip("/")[:3] == "OUT"
                else name.lstrip("/")
            )
            member.type, member.linkname = kind, target.replace("OUT", str(outside))
            made.addfile(member)
    try:
        archive.unpack(packed.getvalue(), inside)
    except BenchfleetError as error:
        assert "cannot unpack" in str(error)
    made = {path for path in top.rglob("*") if inside not in path.parents}
    assert made == {outside, inside, *inside.parents[:3]}
