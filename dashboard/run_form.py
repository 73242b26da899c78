"""The form that starts or schedules a run, with a preview of what that would do.

All its fields are in one form, so a button gets them as they are typed, with or without Enter.
Every field that is shown goes to the service, which refuses those that do not fit together.
"""

from functools import partial

import streamlit as st

from benchfleet.agent.errors import BadInput
from benchfleet.dashboard import actions, controls, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.options import Profile
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.model.parameters import read_options
from benchfleet.orchestrator.model.wording import counted, moment
from benchfleet.orchestrator.reports.table import Table, field
from benchfleet.orchestrator.services import Lab

NEW_RUN = {"show": "new run"}  # The addresses of the form's two views.
NEW_SCHEDULE = {"show": "schedules", "add": "1"}

# The git URL is kept out of the page's address, since it may be pasted with a token in it.
_IN_ADDRESS = ("cases", "profile", "on", "branch", "precision", "limit", "name", "cron", "zone")
_OPTION_OF_FIELD = {
    "profile": "profile",
    "on": "on",
    "url": "repository",
    "branch": "branch",
    "precision": "precision",
    "limit": "time_limit",
}
_TIMES_SHOWN = 3


def new_run(lab: Lab, locked: str | None) -> None:
    on_fleet, (left, right) = lab.runs.on_fleet(), st.columns(2, gap="large")
    with left, st.form("run", border=False):
        _case_fields()
        if on_fleet or "on" in st.query_params or "branch" in st.query_params:
            _fleet_fields()
        with st.container(horizontal=True):
            # Enter presses a form's first button, so that one changes nothing.
            st.form_submit_button("Preview", on_click=partial(_go_to, NEW_RUN))
            if not locked:
                st.form_submit_button("Start now", type="primary", on_click=partial(_start, lab))
            if on_fleet and not (locked or controls.why_read_only(lab, "schedules")):
                st.form_submit_button("Schedule…", on_click=partial(_go_to, NEW_SCHEDULE))
        if locked:
            st.caption(locked)
    with right:
        _preview(lab, "There is no fleet, so it would run on the dashboard's own machine.")


def new_schedule(lab: Lab) -> None:
    st.subheader("Add a schedule")
    left, right = st.columns(2, gap="large")
    with left, st.form("run", border=False):
        with st.container(horizontal=True):
            _text("Name", "name", "Such as nightly")
            _text("When, as in cron", "cron", "minute hour day month weekday", "30 2 * * *")
            _text("Time zone", "zone", "Europe/Paris", "UTC")
        _case_fields()
        _fleet_fields()
        with st.container(horizontal=True):
            st.form_submit_button("Preview", on_click=partial(_go_to, NEW_SCHEDULE))
            st.form_submit_button("Add", type="primary", on_click=partial(_schedule, lab))
            st.form_submit_button("Back", on_click=_leave_new_schedule)
    with right:
        if not _typed("name"):  # On a phone, an error at the top of the page is out of sight.
            st.caption("It still needs a name.")
        _preview_times(lab)
        _preview(lab, "There is no fleet. It fires only while `benchfleet serve` runs.")


def _text(label: str, name: str, hint: str, default: str = "") -> None:
    st.text_input(label, st.query_params.get(name, default), placeholder=hint, key=f"form:{name}")


def _case_fields() -> None:
    _text("Cases", "cases", "Such as matmul/gemm bandwidth/read")
    st.segmented_control(
        "Or a profile of the built-in cases",
        list(Profile),
        default=controls.asked("profile", list(Profile)) if "profile" in st.query_params else None,
        key="form:profile",
    )
    with st.container(horizontal=True):
        _text("Precision", "precision", f"{NewRun.precision:.0%}")
        _text("Time limit for reaching it", "limit", "Such as 10m")


def _fleet_fields() -> None:
    _text("Nodes", "on", "All; or such as arch=aarch64,rack=a")
    wide, narrow = st.columns([2, 1])
    hint = "None, for the built-in suites"
    wide.text_input("A project's git URL", placeholder=hint, key="form:url")
    with narrow:
        _text("Its branch", "branch", "Its default")


def _typed(name: str) -> str:
    return str(st.session_state.get(f"form:{name}") or "").strip()


def _options() -> NewRun:
    typed = {option: _typed(name) or None for name, option in _OPTION_OF_FIELD.items()}
    asked = read_options(NewRun, typed | {"pattern": _typed("cases").split()})
    if _typed("profile") and (asked.patterns or asked.repository):
        other = "cases" if asked.patterns else "a git URL"
        raise BadInput(f"give a profile or {other}, not both: click {asked.profile} to turn it off")
    return asked


def _go_to(view: actions.Address) -> None:
    typed = {name: _typed(name) for name in _IN_ADDRESS if _typed(name)}
    st.query_params.from_dict({**view, **typed})


def _leave_new_schedule() -> None:
    st.query_params.from_dict({"show": "schedules"})


def _all_typed() -> tuple[str, ...]:
    return tuple(map(_typed, (*_IN_ADDRESS, "url")))


def _start(lab: Lab) -> None:
    actions.perform(("start", _all_typed()), lambda: {"run": str(lab.runs.start(_options()))})


def _schedule(lab: Lab) -> None:
    def add() -> actions.Address:
        name = _typed("name")
        new = NewSchedule(name, _typed("cron"), _typed("zone"), _options())
        obstacle = lab.schedules.add(new).obstacle
        actions.caution(obstacle and f"As things stand, it would do nothing: {obstacle}")
        return {"show": "schedules", "schedule": name}

    actions.perform(("schedule", _all_typed()), add)


def _preview_times(lab: Lab) -> None:
    try:
        times = lab.schedules.first_times(_typed("cron"), _typed("zone"), _TIMES_SHOWN)
    except BadInput as error:
        st.error(escape(str(error)))
        return
    listed = ", ".join(f"{time:%a} {moment(time)}" for time in times)
    st.markdown("**It would fire on** " + escape(f"{listed}, and so on ({_typed('zone')})"))


def _preview(lab: Lab, without_fleet: str) -> None:
    try:
        plan = lab.runs.preview(_options())
    except BadInput as error:
        st.error(escape(str(error)))
        return
    st.markdown(f"**It would measure:** {escape(plan.what)}")
    if not plan.nodes:
        st.info(without_fleet)
        return
    st.markdown(f"**It would run on {len(plan.nodes)} of {counted(plan.fleet_size, 'node')}**")
    columns = [field("name"), field("condition", "state"), field("cpu_name", "cpu", wraps=True)]
    tables.show(Table(plan.nodes, columns), "nodes")
