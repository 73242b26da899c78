"""The real HTTP API and coordinator in threads of this process. Only Ray is left out."""

import json
import threading
from contextlib import contextmanager

import urllib3

from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.services import new_tokens
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.web import process, server
from support.simulation import SimulatedCluster, coordinator_of, lab_of, steps


class Served:
    def __init__(self, database, nodes):
        self.database, self.lab, self.address = database, lab_of(database), None
        self.cluster = SimulatedCluster(**nodes)
        self.coordinator = coordinator_of(database, self.cluster)
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "a test", 3600)
        steps(self.coordinator, 2)

    def token(self, name, scope=None, *projects):
        return new_tokens.create(self.lab, name, Scope(scope or name), projects).secret

    def ask(self, method, path, token=None, body=None, status=200, **headers):
        """Make a request, check its status, and return its JSON or else its text."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        content = {"json": body} if isinstance(body, dict) else {"body": body}
        done = urllib3.request(
            method, self.address + path, headers=headers, retries=False, timeout=120, **content
        )
        assert done.status == status, (method, path, done.status, done.data[:500])
        is_json = done.headers["content-type"] == "application/json"
        return json.loads(done.data) if is_json else done.data.decode()

    @contextmanager
    def coordinating(self):
        stop = threading.Event()

        def work():
            while not stop.wait(0.02):
                self.coordinator.step()

        (thread := threading.Thread(target=work)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@contextmanager
def served(database, tls=(), **nodes):
    api = Served(database, nodes)
    with process.listen("127.0.0.1", 0) as listener, server.serving(api.lab, listener, *tls):
        api.address = process.address_of(listener, tls=bool(tls))
        yield api
