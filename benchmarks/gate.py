"""How fast the gate is, and how often it is right. Each trial is the real command.

FOLDER keeps the repositories, their builds and a log of the trials. A series goes on from what the
log has until it has --count trials, so it can be stopped at any time. Each command then prints
all the figures so far. For new figures from the same builds, name another --log.

The ten-case projects need Debian's cmake, g++, libbenchmark-dev, golang-go, cargo and
librust-criterion-dev.
"""

import argparse
import os
from pathlib import Path

from gates import against_tool, errors, recording, replay, waiting
from gates.languages import LANGUAGES
from gates.log import Log, print_table


def absolute(text):
    return Path(text).resolve()


def parser():
    top = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = top.add_subparsers(required=True)

    def add(name, measure, purpose, count=None, languages=None):
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(measure=measure)
        command.add_argument("folder", type=absolute)
        command.add_argument("--log", default="trials.jsonl", help="its name in the folder")
        if count:
            command.add_argument("--count", type=int, default=count, help=f"default: {count}")
        if languages:
            command.add_argument("--languages", nargs="+", choices=LANGUAGES, default=languages)
        return command

    project = add("project", against_tool.measure, "time any repository against its own tool", 1)
    project.add_argument("repository", type=absolute, help="whose main has a benchfleet.toml")
    project.add_argument("patch", type=absolute, help="a harmless edit of code that the cases run")
    project.add_argument("--tool", required=True, help="a shell command that times one revision")
    project.add_argument("--build", default="true", help="one that builds it first, untimed")
    project.add_argument("--cases", nargs="+", default=[], help="patterns for the gate")
    project.add_argument("--target", choices=against_tool.TARGETS, default="usual")
    every, timed = list(LANGUAGES), list(waiting.TEN_CASES_SECONDS)
    add("ten-cases", waiting.ten_cases, "time the whole command on ten cases", 5, timed)
    add("first-sample", waiting.first_sample, "time the wait for the first sample", 5)
    add("long-case", waiting.long_case, "time the gate of a slowed case of 5 s a call", 1)
    add("naming", waiting.naming, "time the naming of the function after a failure", 3, every)
    add("harmless", errors.harmless, "gate harmless changes", errors.HARMLESS_GATES, every)
    add("slowdowns", errors.slowdowns, "gate small slowdowns", errors.SLOWED_GATES, every)
    add("record", recording.record, "record --count replicates of harmless changes", 200, every)
    add("replay", replay.replay, "play each recording as --count gates of each sort", 250, every)
    add("summary", None, "only print the figures")
    return top


if __name__ == "__main__":
    options = parser().parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["BENCHFLEET_HOME"] = str(options.folder / "home")
    log = Log(options.folder / options.log)
    if options.measure:
        options.measure(options.folder, log, options)
    print_table(
        figure for part in (against_tool, waiting, errors, replay) for figure in part.figures(log)
    )
