"""The regular look at everything, and the messages that come of it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lpreserver import lastrun, log, store
from lpreserver.config.model import Config
from lpreserver.health import ledger, outbox
from lpreserver.health.alerts import CRITICAL, TITLES, WARNING, Alert, find_alerts
from lpreserver.health.facts import TEXTFILE, Facts, observe
from lpreserver.health.ledger import Entry, News
from zfscore.errors import Problem
from zfscore.files import replace_file

_LEDGER = "alerts"
_PREFIXES = {"new": "", "reminder": "Reminder - ", "recovery": "Recovered - "}
_HEADINGS = {
    "new": "",
    "reminder": "This is still so:\n\n",
    "recovery": "This is over, or its pool or job has gone:\n\n",
}
_READ_FROM_ZFS = ("disk", "space", "scrub-overdue", "scrub-failed", "snapshot-overdue")


def look_and_tell(config: Config) -> list[Problem]:
    """Returns why a message could not be delivered, the first time that it could not."""
    facts = observe(config)
    alerts = find_alerts(config, facts)
    _tell(config, facts, alerts)
    failures, is_new = list[Problem](), outbox.has_untried()
    if outbox.waiting():
        from lpreserver.health import delivery

        failures = delivery.flush(config.settings)
    _write_textfile(config, facts._replace(undelivered=outbox.undelivered()))
    for failure in failures if is_new else ():
        log.error(failure)
    return failures if is_new else []


def _tell(config: Config, facts: Facts, alerts: Sequence[Alert]) -> None:
    before: list[Entry] = []
    # To repeat a message is better than to send none.
    with suppress(TypeError, ValueError):
        stored = store.load(_LEDGER).get("entries", [])
        before = [Entry(Alert(*alert), *rest) for alert, *rest in stored]
    is_blind = facts.blindness or not all(pool.topology for pool in facts.pools.values())
    least = CRITICAL if config.settings.emailopts == "ERRORS" else WARNING
    # Mail about mail would only lengthen the queue.
    worth = [alert for alert in alerts if alert.kind != "mail"]
    after, news = ledger.update(before, worth, facts.now, _READ_FROM_ZFS if is_blind else ())
    for occasion, alert in news:
        (log.info if occasion == "recovery" else log.warning)(f"{_PREFIXES[occasion]}{alert.text}")
    # The messages are stored first: a power cut may repeat one, but loses none.
    outbox.add(_messages([each for each in news if each.alert.level >= least]))
    if after != before:
        store.save(_LEDGER, {"entries": after})


def _messages(news: Sequence[News]) -> list[outbox.Message]:
    texts = defaultdict(list)
    for occasion, alert in news:
        texts[occasion, TITLES[alert.kind]].append(alert.text)
    return [
        outbox.compose(_PREFIXES[occasion] + title, _HEADINGS[occasion] + "\n\n".join(parts))
        for (occasion, title), parts in texts.items()
    ]


def _write_textfile(config: Config, facts: Facts) -> None:
    failures = []
    if file := config.settings.textfile:
        from lpreserver.health import metrics

        try:
            replace_file(Path(file), metrics.as_text(config, facts))
        except OSError as error:
            failures.append(Problem(f"The metrics were not written to {file}.", str(error)))
    lastrun.note(TEXTFILE, failures)


def report_run(
    config: Config, job_id: str, job: str, lines: Sequence[str], warnings: Sequence[Problem]
) -> None:
    """Tells of a run that went well, and of the warnings that the run before did not have.
    Failures last, so they are told of as alerts.
    """
    level, name, texts = config.settings.emailopts, f"warnings-{job_id}", [*map(str, warnings)]
    known = store.load(name).get("texts", [])
    messages = []
    if level != "ERRORS" and (new := [text for text in texts if text not in known]):
        messages.append(outbox.compose(f"Warning - Automated {job}", "\n\n".join(new)))
    if level == "ALL" and lines:
        body = "\n".join(lines)
        messages.append(outbox.compose(f"Success - Automated {job}", body, is_routine=True))
    outbox.add(messages)
    if texts != known:
        store.save(name, {"texts": texts})
