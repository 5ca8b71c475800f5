"""`Library` and `Kernel` on the CPU executor, through both ways of reading tensors."""

import copy
import ctypes
import itertools
import operator
import pickle
import re
import shutil
import threading

import numpy
import pytest
import tch_xpu
import torch
from support import AXPY, python, twin
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode


class Tagged(torch.Tensor):
    pass


def test_results_equal_torchs(described, plain):
    a, b, out = torch.randn(3, 4, 16)
    described.kernel("add")(a, b, out)
    assert torch.equal(out, a + b)
    axpy = plain.kernel(AXPY)
    axpy(a, None, out, 2)
    assert torch.equal(out, a * 2)
    with torch.no_grad():
        axpy(torch.nn.Parameter(a), b.as_subclass(Tagged), factor=0.5, y=out)
    assert torch.equal(out, a * 0.5 + b)


def test_a_library_says_what_it_has(described):
    add = described.kernel("add")
    assert add.name == "add" and add.signature in described.signatures
    assert described.kernel(add.signature).signature == add.signature
    assert "cpu" in described.targets


def test_scalars_of_each_kind_arrive(package, plain):
    echo = plain.kernel(
        "echo_narrow(a: i8, b: f16, c: bf16, d: bool, out: Out<f64, [4]>, queue)"
    )
    out = torch.empty(4, dtype=torch.float64)
    echo(-128, 1.5, 3, True, out)
    assert out.tolist() == [-128, 1.5, 3, 1]
    echo(numpy.int64(7), numpy.float32(0.25), numpy.float64(2), numpy.False_, out)
    assert out.tolist() == [7, 0.25, 2, 0]
    for scalars, message in [
        ((128, 0, 0, True), "`a`: wanted an integer that fits i8"),
        ((2**200, 0, 0, True), "`a`: wanted an integer that fits i8"),
        ((1.0, 0, 0, True), "`a`: wanted an integer"),
        ((True, 0, 0, True), "`a`: wanted an integer"),
        ((0, 1e9, 0, True), "`b`: wanted a number that fits f16"),
        (
            (0, "1", 0, True),
            "`b`: wanted a number or a bool, found a value of type str",
        ),
        ((0, torch.ones(()), 0, True), "`b`: wanted a number or a bool"),
        ((0, None, 0, True), "found none"),
        ((0, 0, 0, 1), "`d`: wanted a bool"),
    ]:
        with pytest.raises(package.ArgumentError, match=message):
            echo(*scalars, out)


def freed():
    tensor = torch.ones(32)[16:]
    tensor.untyped_storage().resize_(0)
    return tensor


def fake():
    with FakeTensorMode():
        return torch.ones(16)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: torch.ones(16).double(), "wanted dtype f32, found f64"),
        (lambda: torch.empty(16, dtype=torch.float8_e5m2fnuz), "signatures lack"),
        (lambda: torch.ones(32), "wanted shape [..n] with n = 16, found [32]"),
        (lambda: torch.ones(32)[::2], "contiguous"),
        (lambda: torch.ones(17)[1:], "aligned to 16 bytes"),
        (lambda: torch._neg_view(torch.ones(16)), "negated"),
        (lambda: torch.ones(16, dtype=torch.cfloat).conj(), "conjugated"),
        (lambda: torch.ones(16).to_sparse(), "strided"),
        (lambda: torch.nested.nested_tensor([torch.ones(16)]), "strided"),
        (lambda: torch._efficientzerotensor(32)[16:], "with memory"),
        (freed, "with memory"),
        (lambda: torch.ones(16, device="meta"), "found one on meta"),
        (fake, "found a FakeTensor"),
        (lambda: torch.ones(16, requires_grad=True), "not require grad"),
        (lambda: numpy.ones(16, "f"), "wanted a tensor, found a value of type ndarray"),
        (lambda: None, "wanted a tensor, found none"),
    ],
)
def test_a_bad_tensor_is_refused(package, described, make, message):
    good, out = torch.ones(16), torch.zeros(16)
    for name, arguments in ("b", (good, make(), out)), ("sum", (good, good, make())):
        with pytest.raises(package.ArgumentError, match=re.escape(message)) as refusal:
            described.kernel("add")(*arguments)
        assert (refusal.value.kernel, refusal.value.argument) == ("add", name)
    assert not out.any() and out._version == 0


def test_a_bad_call_is_refused(package, described):
    add, x, y = described.kernel("add"), torch.ones(16), torch.ones(16)
    for call, message in [
        (lambda: add(x, x), r"wanted 3 arguments \(a, b, sum\), found 2"),
        (lambda: add(*[x] * 100), "found 100"),
        (lambda: add(x, x, total=y), "found 2 by position, and total"),
        (lambda: add(x, x, y, a=x), "found 3 by position, and a"),
        (lambda: add(x, y, y), "overlaps no other argument"),
        (lambda: add(x[:8], x[:8], y[:8]), "wanted n % 16 == 0, found n = 8"),
        (lambda: torch.vmap(lambda row: add(row, x, y))(x[None]), "with memory"),
    ]:
        with pytest.raises(package.ArgumentError, match=message) as refusal:
            call()
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_autograd_is_never_left_with_a_wrong_gradient(package, described):
    add, x, saved = described.kernel("add"), torch.ones(16), torch.ones(16)
    weight = torch.ones(16, requires_grad=True)
    loss = (weight * saved).sum()
    add(x, x, saved)
    assert x._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.no_grad(), pytest.raises(package.ArgumentError, match="an output that"):
        add(x, x, weight)
    with forward_ad.dual_level(), pytest.raises(package.ArgumentError, match="dual"):
        add(forward_ad.make_dual(x, x), x, saved)

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, value):
            add(value, value, out := torch.empty_like(value))
            return out

        @staticmethod
        def backward(context, gradient):
            return 2 * gradient

    Double.apply(weight).sum().backward()
    assert torch.equal(weight.grad, torch.full([16], 2.0))


def test_inference_tensors_are_written_only_in_inference_mode(package, described):
    add, x = described.kernel("add"), torch.ones(16)
    with torch.inference_mode():
        add(x, x, out := torch.empty(16))
    with pytest.raises(package.ArgumentError, match="inference tensor"):
        add(x * 5, x, out)
    assert torch.equal(out, x + x)


def test_writing_a_lazy_clone_leaves_its_original(described):
    x, original = torch.ones(16), torch.zeros(16)
    described.kernel("add")(x, x, clone := original._lazy_clone())
    assert torch.equal(clone, x + x) and not original.any()


def test_a_dispatchers_failure_is_an_exception(package, described, plain):
    throws = plain.kernel("throws(what: i32, out: Out<i32, [n]>, n: i32, queue)")
    out = torch.zeros(4, dtype=torch.int32)
    for what, message in enumerate(
        ["head size", "bad range", "a C string", "no std::"]
    ):
        with pytest.raises(package.KernelError, match=message):
            throws(what, out)
    throws(0, out[:0])  # With nothing to write it is not called.
    with pytest.raises(package.KernelError, match="too late"):
        plain.kernel("throws_later(queue)", device="cpu")()
    with pytest.raises(package.KernelError, match="4 elements by nothing"):
        described.kernel("increment")(out, 0)
    described.kernel("increment")(out, 1)
    assert out.tolist() == [8] * 4


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)
def test_a_trace_that_would_leave_the_kernel_out_is_refused(package, described):
    add, x = described.kernel("add"), torch.ones(16)

    def double(value):
        add(value, value, out := torch.empty_like(value))
        return out

    for trace in (
        make_fx(double),
        make_fx(double, pre_dispatch=True),
        lambda value: torch.jit.trace(double, value),
    ):
        with pytest.raises(package.ArgumentError, match="in a trace"):
            trace(x)
    with FlopCounterMode(display=False):
        assert double(x).tolist() == [2] * 16


def test_checked_mode_names_the_tensor_and_the_line(
    package, plain_path, described_path
):
    lying = "axpy(queue, x: In<f32, [m]>, b: Option<In<f32, [m]>>, y: Out<f32, [k]>, n: i32, f: f32)"
    axpy = package.Library(plain_path, check=True).kernel(lying)
    padded = torch.zeros(32)
    with pytest.raises(package.Fault, match=r"plain\.cpp:\d+") as fault:
        axpy(torch.ones(32), None, padded[:16], 17, 1.0)
    assert (fault.value.kind, fault.value.argument) == ("write-outside", "y")
    assert not padded[16:].any()
    with pytest.raises(package.LoadError, match="a checked build is needed"):
        package.Library(described_path, check=True).kernel("wait_only", device="cpu")()


def test_check_takes_the_options_of_the_environment(package, plain_path, monkeypatch):
    monkeypatch.setenv("TCH_XPU_CHECK_OPTIONS", "unwritten")
    short = "axpy(queue, x: In<f32, [m]>, b: Option<In<f32, [m]>>, y: Out<f32, [k]>, n: i32, f: f32)"
    axpy = package.Library(plain_path, check=True).kernel(short)
    axpy(torch.ones(16), None, out := torch.zeros(16), 8, 3.0)
    assert out[:8].tolist() == [3] * 8


def test_a_library_that_cannot_be_checked_is_refused(package):
    foreign = package.Library(twin(1), check=True)
    with pytest.raises(package.LoadError, match="a checked build is needed"):
        foreign.kernel("write_value(out: Out<i32, [1]>, queue)")(
            torch.zeros(1, dtype=torch.int32)
        )


def test_the_gil_is_released_while_a_launch_blocks(described):
    # The launch ends early only if another thread of Python runs meanwhile.
    flag, stall = ctypes.c_bool(), described.kernel("stall", device="cpu")
    stall(ctypes.addressof(flag), 0)
    seen = []
    opener = threading.Timer(0.05, lambda: setattr(flag, "value", True))
    # `starmap` calls both from C, so no bytecode between them can switch threads.
    calls = [(stall, ctypes.addressof(flag), 20_000), (getattr, flag, "value")]
    opener.start()
    seen.extend(itertools.starmap(operator.call, calls))
    assert seen == [None, True]


def test_loading_explains_each_refusal(package, described, plain, tmp_path):
    (tmp_path / "text.so").write_text("no library")
    for call, error, message in [
        (lambda: package.Library(tmp_path / "absent.so"), "LoadError", "absent.so"),
        (lambda: package.Library(tmp_path / "text.so"), "LoadError", "not an x86-64"),
        (lambda: plain.kernel("axpi(queue)"), "LoadError", "`axpi`, found .*axpy"),
        (lambda: plain.kernel("axpy(x: In<f33, [n]>)"), "SignatureError", "f33"),
        (lambda: plain.kernel("axpy"), "SignatureError", r"none\), found `axpy`"),
        (lambda: described.kernel("ad"), "SignatureError", "described kernel .*add"),
        (lambda: described.kernel("add(queue)"), "LoadError", "sum: Out"),
        (lambda: described.kernel("add", device="meta"), "DeviceError", "found meta"),
        (lambda: described.kernel("add", device="xpu:99"), "DeviceError", "xpu:99"),
    ]:
        with pytest.raises(getattr(package, error), match=message):
            call()


def test_a_library_outlives_its_file(package, described_path, tmp_path):
    add = package.Library(shutil.copy(described_path, tmp_path)).kernel("add")
    shutil.rmtree(tmp_path)
    add(x := torch.ones(16), x, out := torch.empty(16))
    assert torch.equal(out, x + x)


@pytest.fixture(scope="module")
def twins():
    return [twin(value) for value in (1, 2)]


def test_copies_of_the_package_know_each_others_sycl_kernels(package, twins):
    # The portable copy is refused the second twin before it has loaded either.
    signature, out = "write_value(out: Out<i32, []>, queue)", torch.tensor(0).int()
    tch_xpu.Library(twins[0]).kernel(signature)(out)
    with pytest.raises(package.LoadError, match="same name as one in .*libtwin1.so"):
        package.Library(twins[1]).kernel(signature)(out)
    package.Library(twins[0]).kernel(signature)(out.zero_())
    assert out.item() == 1


def test_a_fork_launches_only_if_its_parent_has_not(described_path):
    script = """
        import os, signal, sys, torch, tch_xpu
        library, x, y = tch_xpu.Library(sys.argv[1]), torch.ones(16), torch.zeros(16)
        add, other = library.kernel("add"), library.kernel("add")

        def in_a_fork(kernel):
            if not os.fork():
                signal.alarm(200)
                try:
                    print(kernel(x, x, y) or y[0].item(), flush=True)
                except tch_xpu.DeviceError as error:
                    print(str(error).splitlines()[0], flush=True)
                os._exit(0)
            assert os.wait()[1] == 0

        in_a_fork(add)
        add(x, x, y)
        in_a_fork(add)
        in_a_fork(other)
        other(y, y, x)
        print(x[0].item())
    """
    refusal = "cannot launch in a process that was forked after a launch"
    lines = python(script, described_path).stdout.splitlines()
    assert lines == ["2.0", refusal, refusal, "4.0"]


def test_the_package_alone_loads_neither_torch_nor_sycl():
    script = """
        import sys, tch_xpu, tch_xpu.build, tch_xpu.variants
        print("torch" in sys.modules, "libsycl" in open("/proc/self/maps").read())
    """
    assert python(script).stdout == "False False\n"


def test_a_library_and_a_kernel_can_be_copied_and_pickled(plain):
    module = torch.nn.Module()
    module.library, module.axpy = plain, plain.kernel(AXPY, device="cpu")
    for other in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        other.axpy(torch.ones(4), None, y := torch.zeros(4), 2.0)
        assert y.tolist() == [2] * 4 and other.library.path == plain.path
    assert copy.copy(module.axpy).signature == module.axpy.signature
