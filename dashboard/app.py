"""The script that Streamlit runs."""

import os

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.dashboard import machine
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.store.database import Database


@st.cache_resource(show_spinner=False)
def _database(url: str | None) -> Database:
    return Database(url)


st.set_page_config(page_title="benchfleet", layout="wide")
try:
    with _database(os.environ.get("BENCHFLEET_DB")).reading() as transaction:
        machine.page(transaction)
except BenchfleetError as error:
    st.error(escape(str(error)))
