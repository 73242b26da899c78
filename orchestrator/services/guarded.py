"""The lab as a token or a person may use it: rights are checked, and changes are recorded."""

import hashlib
import inspect
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from pydantic_core import to_json

from benchfleet.agent.names import storable
from benchfleet.orchestrator.model import public
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.services import Lab, service_class
from benchfleet.orchestrator.services.operations import OPERATIONS
from benchfleet.orchestrator.store import actions
from benchfleet.orchestrator.store.database import Database


class GuardedLab(Lab):
    """A lab whose operations all go through `perform`."""

    def __init__(self, lab: Lab, caller: Caller, request_key: str | None = None) -> None:
        """A change that comes again with the same `request_key` gets its first answer again."""
        super().__init__()
        self.caller, self._request_key = caller, request_key
        self._database = lab._database.seen_by(caller)

    def __exit__(self, *_: object) -> None:
        """Leave the database open: it belongs to the lab that this one guards."""

    def _service(self, name: str) -> object:
        return _GuardedService(self, name)

    def perform(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        (rules := OPERATIONS[operation]).require_of(self.caller)
        if not rules.summary:
            return _method(Lab.on(self._database), operation)(*arguments, **keywords)
        actor, key = self.caller.name, self._request_key or uuid.uuid4().hex
        lab = Lab.on(self._database)
        signature = inspect.signature(_method(lab, operation))
        named, answer_type = (
            signature.bind(*arguments, **keywords).arguments,
            signature.return_annotation,
        )
        preparing: AbstractContextManager[Callable[[Database], Any]] = (
            _method(lab, rules.prepared_by)(**named)
            if rules.prepared_by
            else nullcontext(
                lambda database: _method(Lab.on(database), operation)(*arguments, **keywords)
            )
        )
        # The change, its entry in the audit log and its answer are stored together or not at all.
        with preparing as change, self._database.as_one_transaction() as database:
            with database.writing() as transaction:
                earlier = actions.claim(transaction, actor, key, _digest(operation, named))
            if earlier is not None:
                return public.from_json(answer_type, earlier)
            answer = change(database)
            summary = storable(rules.summary.format(**named, answer=answer))
            with database.writing() as transaction:
                actions.complete(
                    transaction, actor, key, summary, public.to_json(answer, answer_type).decode()
                )
        return answer


class RecheckedLab(GuardedLab):
    """A guarded lab that outlives a request, and so asks for the caller's rights at each use."""

    def __init__(self, lab: Lab, find_caller: Callable[[], Caller]) -> None:
        super().__init__(lab, find_caller())
        self._find_caller = find_caller

    def _service(self, name: str) -> object:
        self.caller = self._find_caller()
        return super()._service(name)

    def perform(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        self.caller = self._find_caller()
        return super().perform(operation, *arguments, **keywords)


class _GuardedService:
    """Stands in for a service. Its other methods run as they are, and may call operations."""

    def __init__(self, lab: GuardedLab, name: str) -> None:
        self._lab, self._name = lab, name

    def __getattr__(self, attribute: str) -> Any:
        if (operation := f"{self._name}.{attribute}") in OPERATIONS:
            return partial(self._lab.perform, operation)
        return getattr(service_class(self._name), attribute).__get__(self)


def _method(lab: Lab, operation: str) -> Any:
    service, _, method = operation.partition(".")
    return getattr(getattr(lab, service), method)


def _digest(operation: str, arguments: dict[str, Any]) -> str:
    total = hashlib.sha256(operation.encode())
    for value in arguments.values():
        total.update(value if isinstance(value, bytes) else to_json(value))
    return total.hexdigest()
