"""The script that Streamlit runs."""

from functools import partial

import streamlit as st

from benchfleet.dashboard import frame

st.set_page_config(page_title="benchfleet", layout="wide")
_pages = [
    st.Page(partial(frame.draw, name), title=name.title(), url_path=name)
    for name in frame.PAGES
    if name != "fleet"
]
_fleet = partial(frame.draw, "fleet")
_home = st.Page(_fleet, title="Fleet", url_path="home", default=True)
# Streamlit serves the default page only at the root, so a hidden twin answers at /fleet.
_twin = st.Page(_fleet, title="Fleet", url_path="fleet", visibility="hidden")
st.navigation([_home, *_pages, _twin], position="top").run()
