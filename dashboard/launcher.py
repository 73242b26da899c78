"""Starts Streamlit's command line, without its look-ups of this machine's addresses.

When a browser's origin is not one that Streamlit knows, it asks an outside service for the
machine's public address, to compare the two. No setting turns that off while origins are checked.
"""

from streamlit import net_util
from streamlit.web import cli

if __name__ == "__main__":
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    net_util.get_internal_ip = lambda: None
    cli.main(prog_name="streamlit")
