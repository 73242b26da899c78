"""Holding a lease for as long as a coordinator works."""

import threading
from contextlib import suppress
from typing import Self

from benchfleet.orchestrator.model.runs import new_holder
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction

SECONDS, _RENEW_EVERY = 15, 3  # Several renewals can fail before it runs out.


class Lease:
    """A lease that a thread renews while it is entered, however long its holder's steps take."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name
        self._holder = new_holder()
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)

    def take(self, transaction: Transaction) -> bool:
        return leases.take(transaction, self._name, self._holder, SECONDS)

    def is_lost(self) -> bool:
        """Return whether another has taken it, after it ran out."""
        with self._database.reading() as transaction:
            return leases.last_holder(transaction, self._name) != self._holder

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        with suppress(DatabaseUnavailable), self._database.writing() as transaction:
            leases.release(transaction, self._name, self._holder)

    def _keep(self) -> None:
        while not self._leaving.wait(_RENEW_EVERY):
            with suppress(DatabaseUnavailable):
                leases.renew(self._database, self._name, self._holder, SECONDS)
