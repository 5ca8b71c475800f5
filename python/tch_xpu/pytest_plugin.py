"""Runs a pytest suite in checked mode: `pytest --tch-xpu-check`."""

import os
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

_FAULT = "tch_xpu_fault"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tch-xpu")
    group.addoption(
        "--tch-xpu-check", action="store_true", help="run kernels in checked mode"
    )
    group.addoption(
        "--tch-xpu-options",
        default="",
        metavar="LIST",
        help="options of checked mode, such as seed=3",
    )
    parser.addini("tch_xpu_options", "options of checked mode", type="linelist")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may already load kernels."""
    given = early_config.known_args_namespace
    if not given.tch_xpu_check:
        return
    lists = [
        os.environ.get("TCH_XPU_CHECK_OPTIONS", ""),
        *early_config.getini("tch_xpu_options"),
        given.tch_xpu_options,
    ]
    patch = pytest.MonkeyPatch()
    patch.setenv("TCH_XPU_CHECK", "1")
    patch.setenv("TCH_XPU_CHECK_OPTIONS", "\n".join(lists))
    early_config.add_cleanup(patch.undo)


def _is(error: BaseException, name: str) -> bool:
    """Each wheel has classes of its own."""
    kind = type(error)
    return kind.__name__ == name and "tch_xpu." in kind.__module__


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not (call.excinfo and report.failed and item.config.option.tch_xpu_check):
        return
    error: Any = call.excinfo.value
    if _is(error, "Sampled"):
        report.outcome = "skipped"
        report.longrepr = str(item.path), (item.location[1] or 0) + 1, str(error)
    elif _is(error, "Fault"):
        for fault in error, *getattr(error, "more", ()):
            lines = getattr(fault, "lines", ())
            place = "{}:{}".format(*lines[0]) if lines else f"`{fault.argument}`"
            report.user_properties.append((_FAULT, f"{fault.kind} at {place}"))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.option.tch_xpu_check:
        return
    stats = terminalreporter.stats
    reports = [*stats.get("failed", ()), *stats.get("error", ())]
    notes = (note for it in reports for note in getattr(it, "user_properties", ()))
    faults = Counter(text for key, text in notes if key == _FAULT)
    terminalreporter.section(f"checked mode: {len(faults)} distinct fault(s)")
    for text, count in faults.most_common():
        terminalreporter.line(f"{text}, in {count} test(s)")
