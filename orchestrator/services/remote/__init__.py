"""A lab that is reached over HTTP, with a token. It needs neither SQLAlchemy nor SciPy."""

from typing import NoReturn

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.access import URL_VARIABLE
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.remote.connection import Connection
from benchfleet.orchestrator.services.remote.stand_ins import STAND_INS


class RemoteLab(Lab):
    """Services that need the database have stand-ins. The others run here, and call those."""

    is_remote = True

    def __init__(self, address: str, token: str | None = None) -> None:
        super().__init__()
        self._server = Connection(address, token)

    def __exit__(self, *_: object) -> None:
        self._server.close()

    @property
    def _database(self) -> NoReturn:
        raise BadInput(f"this needs the database itself: give --db, or unset {URL_VARIABLE}")

    def _service(self, name: str) -> object:
        return STAND_INS[name](self._server) if name in STAND_INS else super()._service(name)
