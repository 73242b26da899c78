"""The dashboard's addresses. Each is opened, to see what its parameters select."""

import re
from importlib import resources
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import streamlit as st
from releases import databases
from releases.promises import MayGrow
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from support.in_process import as_json, benchfleet

SIGMOID = "unary/sigmoid/f32/3840"
CASES = [
    SIGMOID,
    f"{SIGMOID}/isa=scalar",
    "bandwidth/read/16KiB",
    "bandwidth/read/256MiB",
    "bandwidth/copy/16KiB",
    "bandwidth/write/16KiB",
    "matmul/peak/f32",
    "matmul/peak/f64",
    # The Machine page offers a choice of kernels only when it has more than twenty.
    *(
        f"matmul/gemm/{dtype}/{rows}x512x512"
        for dtype in ("f32", "f64")
        for rows in range(512, 523)
    ),
]

# Each parameter is given a value other than its default, which a control shows only if the page
# obeyed the address.
WITH_CONTROLS = (
    "/",
    "/fleet?arch=x86_64&arch=aarch64&feature=avx2&label=rack=a&scope=per machine",
    "/fleet?sort=matmul",
    "/compare?what=machines&baseline=node-01&node=node-04&cases=bandwidth/copy",
    "/compare?what=a feature&feature=neon",
    "/compare?what=instruction sets&on=node-01",
    "/compare?what=revisions&old_revision=r02&new_revision=r25&on=second&only=parse",
    "/compare?what=runs&old_run=1&new_run=2&on=node-01&only=bandwidth/copy",
    "/machine?node=node-01&kernels=matmul f64&suite=unary",
    "/machine?node=node-01&scope=per machine",
    "/history?project=codec&case=parse&last=30&along=time",
    f"/history?case={SIGMOID}&node=node-04",
    "/regressions?state=all&page=2",
    "/runs?run=2&node=node-01",
    "/runs?show=schedules&schedule=weekly",
    "/runs?show=new run&profile=full&on=rack=a&branch=stable",
    "/runs?show=new run&cases=matmul/gemm",
    "/fleet?rows=identical together&figures=rates",
    "/compare?what=instruction sets&on=node-01&level=scalar",
    "/projects?project=codec&node=second&has=par&as=list&last=30",
)
# These parameters have no control. They choose what the page is about, which its links show.
WITH_LINKS = {
    "/regressions?alert=3": r"regressions\?alert=\d+",
    "/history?case=bandwidth/copy/16KiB&node=node-00&result=1": r"runs\?run=\d+",
}


def observe():
    _fill_database()
    try:
        return {
            **{address: _controls(address) for address in WITH_CONTROLS},
            **{address: _links(address, pattern) for address, pattern in WITH_LINKS.items()},
            "/compare?work=unary": _controls("/compare?work=unary", ["unary/sigmoid/f32"]),
        }
    finally:
        st.cache_resource.clear()


def _fill_database():
    databases.use_fleet(nodes=6, days=3, cases=CASES)
    values = databases.values_with_a_step()
    for case, node in (("encode", "first"), ("parse", "first"), ("parse", "second")):
        Path(f"{case}-{node}.csv").write_text(databases.history_csv(case, node, values))
    benchfleet("import", *sorted(Path().glob("*.csv")), "--project", "codec")
    # Each project has an alert of its own, and the fourth alert makes a second page.
    for project in ("extra-1", "extra-2", "extra-3"):
        Path("extra.csv").write_text(databases.history_csv(project, "first", values))
        benchfleet("import", "extra.csv", "--project", project)
    assert len(as_json("alerts", "--all")) >= 4
    for name in ("nightly", "weekly"):
        benchfleet("schedule", "add", name, "--cron", "@daily", SIGMOID)


def _open(address):
    parts = urlsplit(address)
    script = resources.files("benchfleet.dashboard") / "app.py"
    app = AppTest.from_file(str(script), default_timeout=120)
    if page := parts.path.lstrip("/"):
        # AppTest has no public way to open a page by its address.
        app._page_hash = calc_hash(page)
    app.query_params.update(parse_qs(parts.query))
    app.run()
    assert not app.exception, f"{address}: {app.exception}"
    return app


def _controls(address, wanted=None):
    """Return the page's title, and those of the address's values that its controls show."""
    app = _open(address)
    shown = set()
    for control in (*app.selectbox, *app.multiselect, *app.text_input, *app.button_group):
        values = control.value if isinstance(control.value, list) else [control.value]
        shown.update(map(str, values))
    if wanted is None:
        query = parse_qs(urlsplit(address).query)
        wanted = [value for values in query.values() for value in values]
    selected = MayGrow(value for value in wanted if value in shown)
    return {"title": _title(app), "selects": selected}


def _links(address, pattern):
    app = _open(address)
    markup = " ".join(element.proto.body for element in app.get("html"))
    return {"title": _title(app), "first link": re.findall(pattern, markup)[:1]}


def _title(app):
    return app.title[0].value.replace("\\", "")  # Markdown's escapes are not shown.
