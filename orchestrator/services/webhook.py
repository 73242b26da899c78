"""Tells a Slack-style webhook of each new alert, and of what its investigation found."""

import html
import logging
import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert
from benchfleet.orchestrator.model.investigations import Outcome
from benchfleet.orchestrator.model.wording import joined, printable
from benchfleet.orchestrator.services.alerts import Alerts, worst_first
from benchfleet.orchestrator.store import alerts, investigations
from benchfleet.orchestrator.store.database import Database

VARIABLE = "BENCHFLEET_WEBHOOK"  # Not an option: its URL is a secret, and arguments are public.

_log = logging.getLogger(__name__)
_MOST_IN_FULL = 20  # So that one message stays readable.


def configured() -> str | None:
    """Return the webhook's URL, if there is one, and refuse a bad one."""
    url = os.environ.get(VARIABLE)
    if url and not url.isascii():
        raise BadInput(f"{VARIABLE} has characters outside ASCII: write them as in %C3%A9")
    with suppress(ValueError):
        parts = urlsplit(url or "")
        if not url or (parts.scheme in ("http", "https") and parts.port != 0 and parts.hostname):
            return url or None
    raise BadInput(f"{VARIABLE} is not an http or https URL")


def _line(alert: Alert) -> str:
    cause = alert.cause and f"Points to {alert.cause}"
    state = "" if alert.state == "open" else f" ({alert.state})"
    headline = f"benchfleet alert {alert.id}{state}: {alert.summary}, {alert.range}."
    found = alert.investigation
    unsettled = found and found.outcome == Outcome.INCONCLUSIVE and f"(in pairs: {found.summary})"
    return joined(headline, cause, unsettled, links.to("regressions", alert=alert.id), by=" ")


def announce(database: Database, service: Alerts) -> bool:
    """Post the new alerts, and those with a new conclusion. Return False if that failed.

    They count as told only once the webhook has accepted them. So a command that is killed loses
    none, and at worst one is posted twice.
    """
    if not ((url := configured()) and _untold(database)):
        return True
    with database.exclusively("webhook"):
        if not (news := _untold(database)):  # Another command has posted them meanwhile.
            return True
        try:
            _post(url, {"text": _message(news, service), "mrkdwn": False})
        except OSError as error:
            cause = error.strerror
            _log.warning(
                "the webhook failed (%s); it will be tried after the next detection", cause
            )
            return False
        _mark_told(database, news)
    return True


def _untold(database: Database) -> list[Alert]:
    with database.reading(snapshot=True) as transaction:
        active = alerts.list_alerts(transaction, active=True)
        numbers = {alert.id for alert in active if alert.needs_attention and not alert.notified}
        numbers.update(investigations.unannounced(transaction))
        return worst_first(alerts.get(transaction, number) for number in sorted(numbers))


def _message(news: Sequence[Alert], service: Alerts) -> str:
    lines = [_line(service.with_cause(alert)) for alert in news[:_MOST_IN_FULL]]
    if rest := len(news) - len(lines):
        lines.append(f"and {rest} more (see: benchfleet alerts)")
    return html.escape("\n".join(map(printable, lines)), quote=False)


def _mark_told(database: Database, told: Sequence[Alert]) -> None:
    """Note what was posted. An investigation that has gone further meanwhile is still news."""
    new = [alert.id for alert in told if alert.needs_attention and not alert.notified]
    posted = {alert.id: alert.investigation.summary for alert in told if alert.investigation}
    with database.writing() as transaction:
        alerts.lock(transaction)
        alerts.set_notified(transaction, new, True)
        pending = [number for number in investigations.unannounced(transaction) if number in posted]
        investigations.set_announced(transaction, pending, True)  # This also locks their rows.
        present = investigations.of_alerts(transaction, pending)
        outdated = [number for number in present if present[number].summary != posted[number]]
        investigations.set_announced(transaction, outdated, False)


def _post(url: str, message: object) -> None:
    """Post to that address alone: through no proxy, and following no redirect."""
    import httpx2  # Only here, since few commands have anything to post.

    verify = url.lower().startswith("https") and ssl.create_default_context()
    try:
        answer = httpx2.post(url, json=message, timeout=15, verify=verify, trust_env=False)
    except (httpx2.RequestError, httpx2.InvalidURL) as error:  # Its text may show the secret URL.
        raise OSError(0, type(error).__name__) from None
    if not answer.is_success:
        raise OSError(0, f"status {answer.status_code}")
