"""The tracer: a program that runs another under ptrace, with all its threads and children.

It starts for every worker at a lower level, so it imports only a little of the standard library.
"""
