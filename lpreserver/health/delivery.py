"""Sending messages: through sendmail or an SMTP server, and through apprise."""

import ipaddress
import os
import re
import smtplib
import ssl
import subprocess
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from functools import partial
from pathlib import Path

from lpreserver.config import values
from lpreserver.config.model import Settings
from lpreserver.health import outbox
from lpreserver.health.outbox import Message
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.shell import environment, is_installed, last_words
from zfscore.terminal import printable

_SECONDS = 60


class _Rejected(Problem):
    """The trouble is with this one message."""


def recipients(settings: Settings) -> dict[str, Callable[[Message], None]]:
    """How to reach each address and service, by a name that gives no secret away."""
    found: dict[str, Callable[[Message], None]] = {}
    for address in settings.email or ([] if settings.notify else ["root"]):
        found[address] = partial(_by_mail, settings, address)
    try:
        for url in _service_urls(settings.notify) if settings.notify else ():
            kind = re.match("[A-Za-z0-9]{1,20}(?=://)|", url)
            name = f"the {kind and kind[0]} service {zlib.crc32(url.encode()) & 0xFFFF:04x}"
            found[name] = partial(_to_service, url)
    except (OSError, ValueError) as error:
        found[f"the services in {settings.notify}"] = partial(_fail, error)
    return found


def _service_urls(file: str) -> list[str]:
    lines = map(str.strip, Path(file).read_text(encoding="utf-8-sig").splitlines())
    if not (urls := [line for line in lines if line and not line.startswith("#")]):
        raise ValueError("It names none.")
    return urls


def _fail(error: Exception, _: Message) -> None:
    raise error


def flush(settings: Settings) -> list[Problem]:
    """Delivers what waits. Returns why anything stays."""
    with locked("delivery"):
        # After one failure a recipient is left alone, which also keeps its messages in order.
        ways, unreachable, failures = recipients(settings), dict[str, Problem](), {}
        for message in outbox.waiting():
            reached, errors = list(message.reached), []
            for name in (name for name in ways if name not in message.reached):
                problem = unreachable.get(name) or send(name, ways[name], message)
                if not problem:
                    reached.append(name)
                    continue
                errors.append(str(problem))
                failures[name] = problem
                if not isinstance(problem, _Rejected):
                    unreachable[name] = problem
            _settle(message, reached, " ".join(errors))
        return list(failures.values())


def _settle(message: Message, reached: Sequence[str], error: str) -> None:
    kept = [message._replace(reached=reached, error=error)] if error else []
    if kept != [message]:
        outbox.change(lambda old: [m for o in old for m in (kept if o.id == message.id else [o])])


def send(name: str, way: Callable[[Message], None], message: Message) -> Problem | None:
    what = f"Sending to {name} failed."
    try:
        way(message)
    except Problem as problem:
        return Problem(what, f"{problem.what} {problem.why}".strip(), problem.try_next)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        kind = _Rejected if isinstance(error, smtplib.SMTPDataError) else Problem
        return kind(what, f"{str(error)[:500]}.", "Check the settings with: lpreserver get")
    return None


def _by_mail(settings: Settings, address: str, message: Message) -> None:
    mail = _as_mail(settings, message, address)
    if settings.smtp:
        _by_smtp(settings, mail)
    else:
        _by_sendmail(settings, mail, address)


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
            raise Problem("sendmail refused it.", last_words(said.fileno()))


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


def _to_service(url: str, message: Message) -> None:
    try:
        import apprise
    except ImportError:
        remedy = "Run: apt install apprise. With pip, it is the extra `notify`."
        raise Problem("apprise is not installed.", try_next=remedy) from None
    services = apprise.Apprise()
    if not services.add(url):
        raise Problem("apprise does not know such a URL.")
    if not services.notify(title=message.subject, body=printable(message.body)):
        raise Problem("It did not take the message.")
