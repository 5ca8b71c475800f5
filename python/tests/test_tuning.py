"""The tuner. The variants of `accumulate` sleep for 40, 20, 0 and 30 ms."""

import os
import sys

import pytest
import tch_xpu
import torch
from support import python, run
from test_forms import OPTIONS

CALL = """
import os, sys, tch_xpu, torch
forms = tch_xpu.load(**eval(sys.argv[1]))
os.environ["TCH_XPU_CACHE"] = sys.argv[2]
x, total = torch.arange(6.0).to(sys.argv[3]), torch.ones(6).to(sys.argv[3])
told, x, total = forms.accumulate_(x, total).cpu(), x.cpu(), total.cpu()
assert x.equal(2 * torch.arange(6.0)) and total.equal(1 + torch.arange(6.0))
print(int(told[0]), bool(told[1] > 1))
"""


def test_a_second_process_does_not_time_them_again(tmp_path):
    def call():
        return python(CALL, repr(OPTIONS), tmp_path, "cpu").stdout.split()

    assert [call(), call()] == [["0", "True"], ["0", "False"]]
    (file,) = tmp_path.glob("tuning-1/*")
    file.write_bytes(os.urandom(file.stat().st_size))
    assert [call(), call()] == [["0", "True"], ["0", "False"]]


def test_another_device_is_timed_anew_by_its_own_clock(tmp_path):
    """Of the devices here, only the emulated one has a GPU's profiling tags."""
    call = [sys.executable, "-c", CALL, repr(OPTIONS), tmp_path]
    assert run(*call, "cpu").stdout == "0 True\n"
    assert run("tch-xpu", "emulate", "--", *call, "xpu").stdout == "0 True\n"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_test_can_choose_the_variant_of_a_function_or_an_operator(monkeypatch):
    forms = tch_xpu.load(**OPTIONS)
    compiled = torch.compile(forms.accumulate, backend="aot_eager", fullgraph=True)
    x, total = torch.arange(4.0), torch.zeros(4)
    for number, ms in enumerate([40, 7, 0, 30]):
        monkeypatch.setenv("TCH_XPU_VARIANT", str(number))
        for function in forms.accumulate, compiled:
            y, told = function(x, total)
            assert y.equal(2 * x) and told[0] == ms
    assert total.equal(8 * x)
    monkeypatch.setenv("TCH_XPU_VARIANT", "fast")
    with pytest.raises(tch_xpu.DeviceError, match="TCH_XPU_VARIANT, found `fast`"):
        forms.accumulate(x, total)
