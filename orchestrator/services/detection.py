"""Looks for changes in series, and files them as alerts."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.analysis import detection
from benchfleet.orchestrator.analysis.cycles import Clock
from benchfleet.orchestrator.model.alerts import (
    CPU,
    OF_MACHINES,
    Detected,
    DetectedChange,
    StoredChange,
)
from benchfleet.orchestrator.model.options import advice_on
from benchfleet.orchestrator.model.results import TIME, History
from benchfleet.orchestrator.services import Service, webhook
from benchfleet.orchestrator.store import alerts, cases, clocks, history, results, series, variants
from benchfleet.orchestrator.store.clocks import ClockKey
from benchfleet.orchestrator.store.database import Transaction, lock_histories


class Detection(Service):
    def search(self, patterns: Sequence[str]) -> Detected:
        """Look at every series that the patterns take in. Return their changes, and remarks."""
        remarks = []
        with self._database.reading() as transaction:
            found = series.find(transaction, patterns)
            lacking = results.unmatched_patterns(transaction, patterns)
        if lacking:
            message = f"no stored case matches {' '.join(lacking)} {advice_on(lacking, 'results')}"
            if not found:
                raise BadInput(message)
            remarks.append(f"Left out: {message}")
        self.in_series(ids := self._tidy([row.series for row in found]))
        with self._database.reading() as transaction:
            changes = alerts.changes_in(transaction, ids, with_clocks=True)
        return Detected(changes, [*remarks, f"{len(changes)} changes in {len(ids)} series."])

    def after_run(self, run: int) -> None:
        with self._database.reading() as transaction:
            touched = series.of_run(transaction, run)
        self.after_adding(touched)

    def after_adding(self, ids: Sequence[int]) -> None:
        """Look at series that got results, which may be of another toolchain."""
        self.in_series(self._tidy(ids) if ids else [])

    def after_upgrade(self) -> None:
        """Renew what an older release concluded from another order of results, or without zeros.

        Any command may be the first after an upgrade, so the webhook is left to the next detection.
        """
        with self._database.writing() as transaction:
            lock_histories(transaction)
            cases.refresh_latest(transaction, series.every_id(transaction))
            outdated = series.with_zeros_or_mixed_order(transaction)
        self._file_changes(outdated)

    def _tidy(self, ids: Sequence[int]) -> list[int]:
        """Part series where two Pythons are in use, renew their latest results, and return all."""
        with self._database.writing() as transaction:
            lock_histories(transaction)
            cases.refresh_latest(transaction, ids)
            return sorted({*ids, *variants.separate(transaction, ids)})

    def in_series(self, ids: Sequence[int]) -> None:
        """File the changes in these series, and tell the webhook of new alerts."""
        self._file_changes(ids)
        with self._database.writing() as transaction:
            alerts.lock(transaction)
            _file_cpu_changes(transaction)
        if not self._database.caller:  # Else this is within `serve`, which announces by itself.
            webhook.announce(self._database, self._lab.alerts)

    def _file_changes(self, ids: Sequence[int]) -> None:
        with self._database.reading() as transaction:
            portions = history.in_portions(transaction, ids)
        known: dict[str, dict[ClockKey, Clock]] = {}
        for portion in portions:
            self._in_portion(portion, known)

    def _clocks_of(self, node: str) -> dict[ClockKey, Clock]:
        """File the changes in a node's clock, and return its histories."""
        with self._database.reading() as transaction:
            read = clocks.read(transaction, [node])
        found = {key: Clock.of(points) for key, points in read.items()}
        with self._database.writing() as transaction:
            alerts.lock(transaction)
            _file_clock_changes(transaction, node, found)
        return found

    def _in_portion(self, ids: Sequence[int], known: dict[str, dict[ClockKey, Clock]]) -> None:
        """`known` has the clocks of the nodes that earlier portions have met."""
        with self._database.reading() as transaction:
            named, read = series.get(transaction, ids), history.read(transaction, ids)
            threaded = clocks.threaded(transaction, ids)
        for row in named:
            if row.node not in known and any(point.cycles for point in read[row.series].points):
                known[row.node] = self._clocks_of(row.node)
        pasts = {number: read[number].calm() for number in ids}
        # Histories of equal length share their set-up.
        named.sort(key=lambda row: len(pasts[row.series].points))
        found = {}
        for row in named:
            clock = known.get(row.node, {}).get(ClockKey(row.node, row.cpu, row.series in threaded))
            found[row.series] = detection.detect(row, pasts[row.series], clock)
        with self._database.writing() as transaction:
            alerts.lock(transaction)
            stored, again = alerts.stored_changes(transaction, ids), dict[DetectedChange, int]()
            for number, detected in found.items():
                changes = [change for _, change in detected]
                again |= detection.same_changes(pasts[number], changes, stored[number])
            old = [
                change
                for of_series in stored.values()
                for change in of_series
                if change.kind not in OF_MACHINES
            ]
            paired = {change.id for change in old if change.paired}
            gone = {change.id for change in old} - paired - {*again.values()}
            moved = {change: number for change, number in again.items() if number not in paired}
            alerts.revise(transaction, moved, sorted(gone))
            for change in again.keys() - moved.keys():
                alerts.set_undone(transaction, again[change], change.undone)
            new = [pair for detected in found.values() for pair in detected if pair[1] not in again]
            # The surest first, so that they set the ranges which vaguer ones then join.
            for axis, change in sorted(new, key=lambda pair: pair[1].until - pair[1].since):
                may_join = partial(_may_join, transaction, change)
                alerts.add_change(transaction, axis, change, may_join)


def _may_join(transaction: Transaction, new: DetectedChange, seen: Sequence[StoredChange]) -> bool:
    alike = [row.series for row in series.alike(transaction, new.series_id)]
    return detection.may_join(new, alike, seen)


def _file_clock_changes(
    transaction: Transaction, node: str, found: Mapping[ClockKey, Clock]
) -> None:
    """File one alert for each step, though it may show with one thread and with several."""
    stored, again, new = alerts.clock_changes(transaction, node), dict[DetectedChange, int](), []
    for key, clock in found.items():
        alone = found.get(key._replace(is_threaded=False)) if key.is_threaded else None
        changes = detection.clock_changes(clock, alone)
        again |= detection.same_changes(History(list(clock.points)), changes, stored)
        new += [change for change in changes if change not in again]
    alerts.revise(transaction, again, [old.id for old in stored if old.id not in again.values()])
    for change in new:
        alerts.add_change(transaction, TIME, change, lambda _: False)


def _file_cpu_changes(transaction: Transaction) -> None:
    """File each node's new cpus, once each, or a pool of mixed runners would never be quiet."""
    for firsts in history.first_on_each_cpu(transaction):
        stored = alerts.stored_changes(transaction, [point.series for point in firsts])
        for old, new in pairwise(firsts):
            # Two tools describe one cpu in two ways, but have no case in common.
            shared = series.share_a_case(transaction, old.series, new.series)
            if shared and not any(change.kind == CPU for change in stored[new.series]):
                times = old.measured_at.timestamp(), new.measured_at.timestamp()
                change = DetectedChange(new.series, CPU, new.result, old.result, new.result, *times)
                alerts.add_change(transaction, "time", change, lambda _: False)
