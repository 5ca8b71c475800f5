"""PyTorch's OpInfo samples, with `tch_xpu_ops` registered on the emulated device.

test_ops_wheel.py runs these. The last two tests judge what the others have counted.
"""

import collections
import re
from pathlib import Path

import entries
import pytest
import reference
import tch_xpu_ops
import torch
from torch.utils._pytree import tree_leaves
from witness import Witness

pytestmark = pytest.mark.filterwarnings("ignore")

MANUAL = Path(__file__).parents[3] / "docs/python/operators.md"
ROWS = {
    "plain": "as they are",
    "strided": "with gaps, and with the dims reversed in memory",
    "in place": "in place",
    "out": "with `out=`",
    "backward": "with their gradients",
    "mistakes": "the error inputs",
}
COLUMNS = "ours", "torch", "nobody", "refused"

# By form and column.
tally = collections.Counter()
# The operators that took part in a call which passed, and which no kernel of torch's did.
proven = set()


@pytest.fixture(autouse=True)
def registered():
    tch_xpu_ops.register()


def assert_values(name, call, found, wanted):
    for index, (got, want) in enumerate(zip(found, wanted, strict=True)):
        try:
            torch.testing.assert_close(got, want, equal_nan=True)
        except AssertionError:
            if got.dtype not in reference.NARROW:
                raise
            # The CPU's kernels round between their steps, and a GPU's only at the end.
            wide = reference.tensors(*reference.expected(name, call, widen=True))
            torch.testing.assert_close(got, wide[index].to(got.dtype), equal_nan=True)


def judge(name, form, call):
    """Runs it on both devices, compares them, and counts it."""
    on_cpu, wanted = reference.expected(name, call)
    own = reference.copied(call, "xpu")
    if isinstance(wanted, Exception):
        with pytest.raises(type(wanted)):
            own()
        # A TypeError says that PyTorch has no such form.
        tally[form, "refused"] += not isinstance(wanted, TypeError)
        return
    with Witness() as seen:
        found = own()
    for got, want in zip(tree_leaves(found), tree_leaves(wanted), strict=True):
        assert reference.layout(got) == reference.layout(want)
    if name in reference.DRAWS and form != "backward":
        drawn = found.cpu()
        drawn = torch.view_as_real(drawn) if drawn.is_complex() else drawn
        assert reference.DRAWS[name](call)(drawn.double()).all(), drawn
    else:
        both = reference.tensors(own, found), reference.tensors(on_cpu, wanted)
        assert_values(name, call, *both)
    tally[form, seen.server] += 1
    if seen.server == "ours":
        proven.update(seen.handled)


@pytest.mark.parametrize("name", entries.NAMES)
def test_the_samples_give_what_they_do_on_the_cpu(name):
    # Our kernels have no part in making the samples.
    tch_xpu_ops.unregister()
    calls = [it for dtype in entries.DTYPES for it in entries.calls(name, dtype)]
    tch_xpu_ops.register()
    assert calls
    failures = []
    for form, call in calls:
        try:
            judge(name, form, call)
        except (Exception, pytest.fail.Exception) as error:  # noqa: BLE001
            failures.append(f"{form}, {call}: {error}")
    assert not failures, f"{len(failures)} failed:\n" + "\n".join(failures[:5])


@pytest.mark.parametrize("name", [it for it in entries.NAMES if entries.mistakes(it)])
def test_the_mistakes_are_the_errors_that_they_should_be(name):
    for call, wanted in entries.mistakes(name):
        out = call.kwargs.get("out")
        if name == "cat" and out is not None and any(out is x for x in call.args[0]):
            # The manual promises that such an input counts as read first.
            joined = torch.cat([x.cpu() for x in call.args[0]], call.kwargs["dim"])
            own = reference.copied(call, "xpu")
            with Witness() as seen:
                found = own()
            assert torch.equal(found.cpu(), joined)
            tally["mistakes", seen.server] += 1
            continue
        with pytest.raises(wanted.error_type, match=wanted.error_regex or None):
            call()
        tally["mistakes", "refused"] += 1


def test_every_registered_operator_has_served_a_sample():
    assert proven == set(tch_xpu_ops.registered())


def test_most_calls_were_ours_and_the_manual_has_the_counts():
    rows = [[tally[form, column] for column in COLUMNS] for form in ROWS]
    rows.append([*map(sum, zip(*rows))])
    assert rows[-1][COLUMNS.index("ours")] > 0.8 * sum(rows[-1])
    cells = (
        [label, *(f"{n:,}" for n in (sum(row), *row))]
        for label, row in zip([*ROWS.values(), "all"], rows)
    )
    table = "".join(f"| {' | '.join(row)} |\n" for row in cells)
    manual = MANUAL.read_text()
    (release,) = re.findall(r"counts are those of PyTorch (\S+),", manual)
    # Another release has other samples.
    if torch.__version__.startswith(f"{release}."):
        assert table in manual, table
