import pytest

from tests.boot.desk import booted

# What the tests in this process have booted. The next test that wants the same finds it running.
_running = {}


def _release():
    while _running:
        _running.popitem()[1][0].__exit__(None, None, None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    item.has_failed = getattr(item, "has_failed", False) or report.failed
    return report


@pytest.fixture(scope="session", autouse=True)
def _switch_off_at_the_end():
    yield
    _release()


@pytest.fixture
def firmware():
    return "uefi"


@pytest.fixture
def desk(request, firmware):
    """A new system's equal, shared between tests to save its boot."""
    if firmware not in _running:
        _release()
        context = booted("plain", firmware)
        _running[firmware] = (context, context.__enter__())
    desk = _running[firmware][1]
    yield desk
    try:
        if request.node.has_failed:
            print(desk.console()[-3000:])
            _release()
        else:
            desk.tidy()
    except BaseException:
        _release()
        raise


@pytest.fixture
def own_machine():
    """For a test that starts machines itself: each process runs only one at a time."""
    _release()
