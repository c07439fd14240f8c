"""Sending messages: through sendmail or an SMTP server, and through apprise."""

import ipaddress
import os
import smtplib
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path

from lpreserver.config import values
from lpreserver.config.model import Settings
from lpreserver.health import outbox
from lpreserver.health.outbox import Message
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.shell import environment, is_installed, last_words
from zfscore.terminal import printable

# Stands among the addresses for the services in the `notify` file.
SERVICES = "apprise services"
_SECONDS = 60


def recipients(settings: Settings) -> list[str]:
    chosen = [*settings.email, *[SERVICES] * bool(settings.notify)]
    return chosen or ["root"]


def flush(settings: Settings) -> list[Problem]:
    """Delivers what waits. Returns why anything stays."""
    with locked("delivery"):
        # After one failure a recipient is left alone, which also keeps its messages in order.
        failures: dict[str, Problem] = {}
        for message in outbox.waiting():
            reached = list(message.reached)
            for recipient in recipients(settings):
                if recipient not in reached and recipient not in failures:
                    try:
                        send(settings, message, recipient)
                        reached.append(recipient)
                    except Problem as problem:
                        failures[recipient] = problem
            errors = [str(why) for recipient, why in failures.items() if recipient not in reached]
            _settle(message, reached, " ".join(errors))
        return list(failures.values())


def _settle(message: Message, reached: Sequence[str], error: str) -> None:
    kept = [message._replace(reached=reached, error=error)] if error else []
    if kept != [message]:
        outbox.change(lambda old: [m for o in old for m in (kept if o.id == message.id else [o])])


def send(settings: Settings, message: Message, recipient: str) -> None:
    try:
        if recipient == SERVICES:
            _to_services(settings.notify, message)
        elif settings.smtp:
            _by_smtp(settings, _as_mail(settings, message, recipient))
        else:
            _by_sendmail(settings, _as_mail(settings, message, recipient), recipient)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise Problem(f"Sending to {recipient} failed.", str(error)[:500]) from None


def _as_mail(settings: Settings, message: Message, recipient: str) -> EmailMessage:
    host = os.uname().nodename
    mail = EmailMessage(policy.default.clone(cte_type="7bit"))
    mail["From"] = settings.mailfrom or f"lpreserver@{host}"
    mail["To"], mail["Subject"] = recipient, message.subject
    mail["Date"] = formatdate(message.written, localtime=True)
    mail["Message-ID"], mail["Auto-Submitted"] = f"<{message.id}@{host}>", "auto-generated"
    mail.set_content(printable(message.body))
    return mail


def _by_sendmail(settings: Settings, mail: EmailMessage, recipient: str) -> None:
    if not is_installed("sendmail"):
        raise Problem(
            "This machine has no sendmail.",
            try_next="Install a mail server, or name one with: lpreserver set smtp HOST",
        )
    sender = ["-f", settings.mailfrom] if settings.mailfrom else []
    # Not a pipe, since sendmail may leave a child behind that does the delivering.
    with open(os.memfd_create("sendmail"), "wb") as said:
        status = subprocess.run(
            ["sendmail", "-i", *sender, "--", recipient],
            input=mail.as_bytes(),
            stdout=said,
            stderr=said,
            env=environment(),
            timeout=_SECONDS,
            check=False,
        ).returncode
        if status:
            raise Problem(f"sendmail refused the mail to {recipient}.", last_words(said.fileno()))


def _by_smtp(settings: Settings, mail: EmailMessage) -> None:
    scheme, _, place = settings.smtp.partition("://")
    user, host, port = values.endpoint(place, 465 if scheme == "smtps" else 587)
    if user and not settings.smtppassword:
        raise Problem(f"{user} has no password.", "", "Run: lpreserver set smtppassword FILE")
    tls, name = ssl.create_default_context(), os.uname().nodename
    with (
        smtplib.SMTP_SSL(host, port, name, timeout=_SECONDS, context=tls)
        if scheme == "smtps"
        else smtplib.SMTP(host, port, name, timeout=_SECONDS)
    ) as server:
        if scheme == "smtp" and (user or not _is_this_machine(host)):
            server.starttls(context=tls)
        if user:
            password = Path(settings.smtppassword).read_text(encoding="utf-8-sig").strip()
            server.login(user, password)
        server.send_message(mail)


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _to_services(file: str, message: Message) -> None:
    try:
        import apprise
    except ImportError:
        remedy = "Run: apt install apprise. With pip, it is the extra `notify`."
        raise Problem("apprise is not installed.", try_next=remedy) from None
    services = apprise.Apprise()
    lines = Path(file).read_text(encoding="utf-8-sig").splitlines()
    # The addresses hold secrets, so no message repeats one.
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#") and not services.add(line):
            raise Problem(f"Line {number} of {file} is no address that apprise knows.")
    if not services.notify(title=message.subject, body=printable(message.body)):
        raise Problem(f"A service in {file} did not take the message, or there is none.")
