"""The paths and parameters by which the login's page and its routes reach each other."""

from enum import StrEnum

LOG_IN, LOG_OUT = "auth/login", "auth/logout"
LINK = "link"  # The parameter of LOG_IN that has the page to come back to.
FAILURE = "login_failed"  # The parameter of that page that has a Failure.


class Failure(StrEnum):
    REFUSED = "refused"
    EXPIRED = "expired"
    PROVIDER = "provider"
