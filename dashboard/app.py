"""The script that Streamlit runs."""

from functools import partial

import streamlit as st

from benchfleet.dashboard import frame

st.set_page_config(page_title="benchfleet", layout="wide")
_pages = [
    st.Page(partial(frame.draw, name), title=name.title(), url_path=name, default=name == "fleet")
    for name in frame.PAGES
]
st.navigation(_pages, position="top").run()
