"""The tuner. The variants of `accumulate` sleep for 40, 20, 0 and 30 ms."""

import os

import pytest
import tch_xpu
import torch
from support import python
from test_forms import OPTIONS

CALL = """
import os, sys, tch_xpu, torch
forms = tch_xpu.load(**eval(sys.argv[1]))
os.environ["TCH_XPU_CACHE"] = sys.argv[2]
x, total = torch.arange(6.0), torch.ones(6)
told = forms.accumulate_(x, total)
assert x.equal(2 * torch.arange(6.0)) and total.equal(1 + torch.arange(6.0))
print(int(told[0]), bool(told[1] > 1))
"""


def test_a_second_process_does_not_time_them_again(tmp_path):
    def call():
        return python(CALL, repr(OPTIONS), tmp_path).stdout.split()

    assert [call(), call()] == [["0", "True"], ["0", "False"]]
    (file,) = tmp_path.glob("tuning-1/*")
    file.write_bytes(os.urandom(file.stat().st_size))
    assert [call(), call()] == [["0", "True"], ["0", "False"]]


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
