"""What the command `dashboard` tells the server that it starts."""

from pydantic import BaseModel

# A variable with the dashboard's loopback address, if only visitors of that may make changes.
WRITABLE_AT = "BENCHFLEET_DASHBOARD_WRITABLE_AT"


class Settings(BaseModel):
    host: str
    port: int
    public_origins: list[str]  # Pages of these sites may connect, besides those of `host`.
    page_to_open: str | None  # In a browser, once the server listens.
