"""A process for one job, so that one that hangs, crashes or leaks touches no other."""

import multiprocessing
import os
import signal
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from lpreserver.config.model import Config
from lpreserver.scheduler.job import Job, Result, carry_out, failed
from zfscore.errors import Problem
from zfscore.threads import Background

_FORKING = multiprocessing.get_context("fork")
_STOPPING = {signal.SIGTERM, signal.SIGINT}


class Worker:
    """It can run its job any number of times. Its parent must have no threads."""

    def __init__(self, job: Job) -> None:
        self._job, self.is_busy = job, False
        self.replies, theirs = _FORKING.Pipe()
        self._process = _FORKING.Process(target=_serve, args=(job, theirs))
        # Until it has handlers of its own, the child would take a signal as its parent does.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        with theirs:
            try:
                self._process.start()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def begin(self, config: Config, is_prompted: bool) -> None:
        self.is_busy = True
        # The missing result reports a worker that has died.
        with suppress(OSError):
            self.replies.send((config, is_prompted))

    def result(self) -> Result:
        try:
            result: Result = self.replies.recv()
        except (EOFError, OSError):
            self._process.join(5)
            what = f"The {self._job.title.lower()} job died."
            result = failed(self._job, Problem(what, f"Its status is {self._process.exitcode}."))
        self.is_busy = False
        return result

    def stop(self) -> None:
        """Returns at once. A transfer can be resumed, and a snapshot's `after` hook still runs."""
        self._process.terminate()

    def close(self) -> None:
        self.stop()
        self._process.join()
        self._process.close()
        self.replies.close()


def _serve(job: Job, orders: Connection) -> None:
    def leave(*_: object) -> None:
        # A second signal must not cut the clean-up short. SIG_IGN would pass on to the hooks.
        signal.signal(signal.SIGTERM, lambda *_: None)
        sys.exit(0)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, leave)
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # This thread keeps the signals blocked, so that they reach the main one.
    Background(follow_parent)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPING)
    with closing(job), suppress(EOFError, BrokenPipeError):
        while True:
            orders.send(carry_out(job, *orders.recv()))
