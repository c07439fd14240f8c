"""The system log, which the journal also collects."""

import syslog

syslog.openlog("lpreserver", syslog.LOG_PID, syslog.LOG_DAEMON)


def info(message: object) -> None:
    _write(syslog.LOG_INFO, message)


def warning(message: object) -> None:
    _write(syslog.LOG_WARNING, message)


def error(message: object) -> None:
    _write(syslog.LOG_ERR, message)


def _write(priority: int, message: object) -> None:
    syslog.syslog(priority, str(message).encode("unicode_escape").decode())
