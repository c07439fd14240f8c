"""Starting and ending one of the suite's programs."""

import gc
import sys
from importlib import import_module


def launch(module: str) -> None:
    """Exits with the status of that module's `run`."""
    # A search for garbage among fresh modules, or at the very end, takes a tenth of a short run.
    gc.disable()
    run = import_module(module).run
    gc.freeze()
    gc.enable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
