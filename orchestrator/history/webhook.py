"""Tells a Slack-style webhook of each new alert, once."""

import html
import http.client
import json
import logging
import os
from contextlib import closing
from urllib.parse import urlsplit

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.reports.sheet import printable
from benchfleet.orchestrator.store import alerts
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.views import links
from benchfleet.orchestrator.views.alerts import alert_row, needs_attention, worst_first

VARIABLE = "BENCHFLEET_WEBHOOK"  # Not an option: its URL is a secret, and arguments are public.

_log = logging.getLogger(__name__)
_MOST_IN_FULL = 20


def configured() -> str | None:
    url = os.environ.get(VARIABLE)
    try:
        if not url or (
            urlsplit(url).scheme in ("http", "https")
            and urlsplit(url).port != 0
            and urlsplit(url).hostname
        ):
            return url or None
    except ValueError:
        pass
    raise BadInput(f"{VARIABLE} is not an http or https URL")


def announce(database: Database) -> None:
    """Alerts are claimed before they are sent, and given back if that fails."""
    if not (url := configured()):
        return
    with database.writing() as transaction:
        alerts.lock_detection(transaction)
        new = [
            it
            for it in alerts.list_alerts(transaction, active=True)
            if needs_attention(it) and not it.notified
        ]
        rows = [alert_row(transaction, it) for it in worst_first(new)[:_MOST_IN_FULL]]
        alerts.set_notified(transaction, [it.id for it in new], True)
    if not new:
        return
    lines = [
        "benchfleet alert {id}: {summary}, {range}. Points to {cause}: {evidence}".format(**it)
        + (f" {link}" if (link := links.to("regressions", alert=it["id"])) else "")
        for it in rows
    ]
    lines += [f"and {len(new) - len(rows)} more (see: benchfleet alerts)"] * (len(new) > len(rows))
    try:
        _post(
            url,
            {"text": html.escape("\n".join(map(printable, lines)), quote=False), "mrkdwn": False},
        )
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        _log.warning("the webhook failed (%s); it will be tried after the next detection", cause)
        with database.writing() as transaction:
            alerts.set_notified(transaction, [it.id for it in new], False)


def _post(url: str, message: object) -> None:
    """To that address alone: through no proxy, and following no redirect."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(kind(str(parts.hostname), parts.port, timeout=15)) as connection:
        target = parts._replace(scheme="", netloc="", fragment="").geturl() or "/"
        connection.request(
            "POST", target, json.dumps(message), {"Content-Type": "application/json"}
        )
        if (status := connection.getresponse().status) >= 300:
            raise OSError(0, f"status {status}")
