"""The programs that time cases. docs/architecture.md has their messages.

They run in a project's own interpreter, from Python 3.9 on, where benchfleet need not be
installed. So they import only the standard library, their suite, and each other by relative name.
"""
