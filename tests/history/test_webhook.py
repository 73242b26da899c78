"""An interrupted post is not lost, and commands that run at once post an alert once."""

import threading

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.investigations import Investigation, Outcome
from benchfleet.orchestrator.services import webhook
from benchfleet.orchestrator.store import investigations
from support import histories
from support.simulation import lab_of


@pytest.fixture
def announce(database, monkeypatch):
    """Raise an alert. Return a function that announces the news, and calls `post` with it."""
    lab = lab_of(database)
    done = histories.store(database, histories.entries("a", "n", histories.noisy(30, at20=0.5)))
    lab.detection.after_run(done.run)
    monkeypatch.setenv(webhook.VARIABLE, "http://127.0.0.1:9/unused")

    def announce(post):
        monkeypatch.setattr(webhook, "_post", lambda _, message: post(message["text"]))
        webhook.announce(database, lab.alerts)

    return announce


def conclude(database, remark):
    with database.writing() as transaction:
        investigations.save(
            transaction, 1, Investigation(outcome=Outcome.INCONCLUSIVE, remarks=[remark])
        )
        investigations.set_announced(transaction, [1], False)


def test_what_an_interruption_cut_short_or_came_meanwhile_is_posted_later(database, announce):
    def interrupt(_):
        raise KeyboardInterrupt

    posted = []
    for news in (lambda: None, lambda: conclude(database, "first")):
        news()
        with pytest.raises(KeyboardInterrupt):
            announce(interrupt)
        announce(posted.append)
    conclude(database, "second")
    announce(lambda text: (posted.append(text), conclude(database, "third")))
    for _ in range(2):
        announce(posted.append)
    assert len(posted) == 4
    assert all(
        word in text
        for word, text in zip(("alert 1", "first", "second", "third"), posted, strict=True)
    )


def test_commands_that_run_at_once_post_an_alert_once(database, announce):
    posted = []
    other = threading.Thread(target=webhook.announce, args=(database, lab_of(database).alerts))

    def post(text):
        posted.append(text)
        if len(posted) == 1:
            other.start()
            other.join(0.2)

    announce(post)
    other.join()
    assert len(posted) == 1


def test_an_address_that_cannot_be_sent_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv(webhook.VARIABLE, "http://127.0.0.1:9/caf\udce9")
    with pytest.raises(BadInput, match="outside ASCII"):
        webhook.configured()
