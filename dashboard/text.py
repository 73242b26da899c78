"""Keeps users' text as it is, in the places where Streamlit draws Markdown."""

import re

from benchfleet.orchestrator.reports import markdown

# Streamlit turns :smile: into an emoji, and -> or -- into a symbol, even when they are escaped.
_REWRITTEN = re.compile(r"\\:(?=(?:[\w+/-]|\\_)+\\?:)|(?<!\S)(?:-|\\[<>~])(?=[-=]|\\>)")
_NOTHING = ":gray[]"  # An empty span, which parts the text so that nothing matches across it.


def escape(text: str) -> str:
    return _REWRITTEN.sub(lambda match: match[0] + _NOTHING, markdown.escape(text))
