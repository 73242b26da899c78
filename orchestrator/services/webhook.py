"""Tells a Slack-style webhook of each new alert, once."""

import html
import http.client
import json
import logging
import os
from contextlib import closing, suppress
from urllib.parse import urlsplit

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.alerts import Alert
from benchfleet.orchestrator.model.wording import joined, printable
from benchfleet.orchestrator.services.alerts import Alerts, worst_first
from benchfleet.orchestrator.store import alerts
from benchfleet.orchestrator.store.database import Database

VARIABLE = "BENCHFLEET_WEBHOOK"  # Not an option: its URL is a secret, and arguments are public.

_log = logging.getLogger(__name__)
_MOST_IN_FULL = 20  # So that one message stays readable.


def configured() -> str | None:
    """Return the webhook's URL, if there is one, and refuse a bad one."""
    url = os.environ.get(VARIABLE)
    with suppress(ValueError):
        parts = urlsplit(url or "")
        if not url or (parts.scheme in ("http", "https") and parts.port != 0 and parts.hostname):
            return url or None
    raise BadInput(f"{VARIABLE} is not an http or https URL")


def _line(alert: Alert) -> str:
    cause = alert.cause and f"Points to {alert.cause}"
    link = links.to("regressions", alert=alert.id)
    headline = f"benchfleet alert {alert.id}: {alert.summary}, {alert.range}."
    return joined(headline, cause, link, by=" ")


def announce(database: Database, service: Alerts) -> None:
    """Post the new alerts. They are claimed before they are sent, and given back if that fails."""
    if not (url := configured()):
        return
    with database.writing() as transaction:
        alerts.lock(transaction)
        active = alerts.list_alerts(transaction, active=True)
        new = worst_first(alert for alert in active if alert.needs_attention and not alert.notified)
        if not new:
            return
        alerts.set_notified(transaction, [alert.id for alert in new], True)
    lines = [_line(service.with_cause(alert)) for alert in new[:_MOST_IN_FULL]]
    if rest := len(new) - len(lines):
        lines.append(f"and {rest} more (see: benchfleet alerts)")
    text = html.escape("\n".join(map(printable, lines)), quote=False)
    try:
        _post(url, {"text": text, "mrkdwn": False})
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        _log.warning("the webhook failed (%s); it will be tried after the next detection", cause)
        with database.writing() as transaction:
            alerts.set_notified(transaction, [alert.id for alert in new], False)


def _post(url: str, message: object) -> None:
    """Post to that address alone: through no proxy, and following no redirect."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(kind(str(parts.hostname), parts.port, timeout=15)) as connection:
        target = parts._replace(scheme="", netloc="", fragment="").geturl() or "/"
        headers = {"Content-Type": "application/json"}
        connection.request("POST", target, json.dumps(message), headers)
        if (status := connection.getresponse().status) >= 300:
            raise OSError(0, f"status {status}")
