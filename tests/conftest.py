import logging
import os

import pytest
from hypothesis import settings

for name in [name for name in os.environ if name.startswith("STILLYOU_")]:  # they would lead to a real store
    del os.environ[name]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """A command that runs in this process sets logging up for good."""
    loggers = [(each, each.level, each.handlers[:]) for each in map(logging.getLogger, (None, "stillyou"))]
    yield
    for logger, level, handlers in loggers:
        logger.setLevel(level)
        logger.handlers[:] = handlers


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
