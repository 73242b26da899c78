"""A run on this machine, for which the command itself is the coordinator."""

from dataclasses import replace

from benchfleet.agent.builds.environment import warn_of_withheld
from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.names import check_name
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import embedded
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.options import Place
from benchfleet.orchestrator.model.runs import Run, Watch
from benchfleet.orchestrator.services import Lab, webhook
from benchfleet.orchestrator.store import nodes


def run(lab: Lab, request: Request, place: Place, watch: Watch) -> Run:
    request.check()
    request.check_without_fleet()
    if isinstance(request, jobs.Gate) and request.gate.on:
        if not place.is_here:
            raise NothingToCompare(
                f"the gate is to run on {' and '.join(request.gate.on)}, and this database has no "
                "fleet: give the fleet's with --db, or measure this machine alone with --local"
            )
        request = replace(request, gate=replace(request.gate, on=()))
    check_name(name := place.node or NodeSettings.usual_name(place.target), "the node's name")
    webhook.configured()
    if place.target == "":  # As from a shell variable that is not set.
        raise BadInput("--target is empty: name one, or leave it out")
    node = NodeSettings(name, target=place.target)
    if isinstance(request, ProjectRequest):
        warn_of_withheld(node.variables)
    ended = embedded.run_here(lab._database, request, jobs.load, node, watch)
    if place.node:
        with lab._database.writing() as transaction:
            nodes.note_chosen_name(transaction, place.node)
    if isinstance(request, jobs.Check):
        lab.checks.after_run(ended.id)
    lab.detection.after_run(ended.id)
    return ended
