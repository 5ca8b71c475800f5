"""Each form of the signature language, as a function and as an operator."""

import inspect
import sys

import pytest
import tch_xpu
import torch
from support import KERNELS, python

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:Error detected"
)

OPTIONS = {
    "sources": str(KERNELS / "forms.cpp"),
    "signatures": ["fill<T: f16 | i32>(y: Out<T, [n]>, n: i32, value: f32 = 7, queue)"],
    "defines": ['WIDEST="|f64"'],
    "targets": "cpu",
}


@pytest.fixture(scope="module")
def forms():
    return tch_xpu.load(**OPTIONS)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


def cases():
    """Each function's name, arguments, and torch's result."""
    x, wide = torch.randn(7), torch.randn(2, 3, 8)
    index = torch.tensor([3, 9, 0])
    return [
        ("scale", (wide[..., 1:4],), 2 * wide[..., 1:4]),
        ("scale", (wide.half()[0, :1], 0.5), wide.half()[0, :1] / 2),
        ("scale", (wide.bfloat16()[:0],), wide.bfloat16()[:0]),
        ("take", (x, index), torch.stack([x[3], torch.tensor(-1.0), x[0]])),
        ("take", (x.half(), index[:1].int(), 2), x.half()[3:4]),
        ("running_sums", (x, 3), x.cumsum(0)[[2, 5, 6]]),
        ("fill", (2, torch.int32, torch.device("cpu")), torch.full([2], 7).int()),
    ]


def test_functions_and_operators_match_torch(forms):
    for name, arguments, expected in cases():
        function, operator = getattr(forms, name), getattr(torch.ops.forms, name)
        for call in function, operator, torch.compile(function, fullgraph=True):
            torch.testing.assert_close(call(*arguments), expected)
    assert inspect.signature(forms.scale).parameters["by"].default == 2.0


def test_a_repeated_call_runs_no_python_and_follows_its_arguments(forms):
    def helpers_of(function, *arguments):
        called = []
        sys.setprofile(lambda frame, *_: called.append(frame.f_code.co_name))
        try:
            result = function(*arguments)
        finally:
            sys.setprofile(None)
        return result, [name for name in called if name.startswith("_outputs")]

    for name, arguments, expected in cases() * 2:
        function = getattr(forms, name)
        first = function(*arguments)
        second, helpers = helpers_of(function, *arguments)
        assert not helpers or name == "fill"
        torch.testing.assert_close(second, expected)
        assert second.stride() == first.stride()
        assert second.numel() == 0 or second.data_ptr() != first.data_ptr()
    x = torch.randn(40)
    for chunk in [*range(1, 41)] * 2:
        assert len(forms.running_sums(x, chunk)) == -(-40 // chunk)
    with pytest.raises(tch_xpu.ArgumentError, match="an integer"):
        forms.running_sums(x, True)
    with torch.inference_mode():
        assert forms.running_sums(x, 40).is_inference()
    forms.grow(x)
    assert forms.grow(x.requires_grad_()).grad_fn


def test_opcheck_passes_for_each_form(forms):
    both, x, w = torch.randn(3, 8), torch.randn(2, 4), torch.randn(4)
    changing = [
        ("scale_", (both[:, 2:5], 3.0)),
        ("exchange", (both[:, :3], both[:, 3:6])),
        ("weigh_", (x.clone(), w)),
        ("weigh", (x, w, None, 3)),
        ("grow", (x.clone().requires_grad_(),)),
    ]
    for name, arguments, *_ in [*cases(), *changing]:
        torch.library.opcheck(getattr(torch.ops.forms, name).default, arguments)


@pytest.mark.parametrize("compiled", [False, True])
def test_views_change_in_place_with_no_copy(forms, compiled):
    def step(both):
        forms.scale_(both[:, :3], -1.0)
        forms.exchange(both[:, :3], both[:, 3:6])

    step = torch.compile(step, fullgraph=True) if compiled else step
    step(torch.randn(4, 8))
    both = torch.randn(4, 8)
    expected = torch.cat([both[:, 3:6], -both[:, :3], both[:, 6:]], 1)
    with torch.profiler.profile(profile_memory=True) as profile:
        step(both)
    assert both.equal(expected)
    assert not [event.name for event in profile.events() if event.cpu_memory_usage > 0]


def test_a_kernel_takes_strides_and_defaults_on_both_ways_to_torch(forms, package):
    scale = package.Library(forms.library.path).kernel("scale")
    both = torch.arange(8.0).view(2, 4)
    scale(both[:, :2], y=both[:, 2:])
    scale(both[:, :1], both[:, :1], by=-1)
    assert both.tolist() == [[0, 1, 0, 2], [-4, 5, 8, 10]]
    with pytest.raises(package.ArgumentError, match="elements shared"):
        scale(both[:, :2], both[:, 1:3])
    view = both[:, :2]
    both.untyped_storage().resize_(20)
    with pytest.raises(package.ArgumentError, match="too small"):
        scale(view, torch.empty(2, 2))
    sums = torch.empty(1)
    package.Library(forms.library.path).kernel("running_sums")(torch.ones(3), sums, 4)
    assert sums.item() == 3


def test_an_operator_copies_only_what_its_strides_refuse(forms):
    x = torch.randn(3, 4)
    with pytest.raises(tch_xpu.ArgumentError, match="wanted strides"):
        forms.scale(x.T)
    assert torch.ops.forms.scale(x.T).equal(2 * x.T)
    with pytest.raises(tch_xpu.ArgumentError, match="overlaps"):
        torch.ops.forms.exchange(x[:, :2], x[:, 1:3])
    with pytest.raises(tch_xpu.ArgumentError, match="chunk"):
        forms.running_sums(x[0], -2)


def test_gradients_are_right_eager_and_compiled(forms):
    x, w = torch.randn(2, 3, 4).double(), torch.randn(4).double()
    for inputs in (x.clone().requires_grad_(), w), (x, w.clone().requires_grad_()):
        assert torch.autograd.gradcheck(
            lambda x, w: forms.weigh(x, w, power=3)[0], inputs
        )

    small = x.float().requires_grad_()
    torch.testing.assert_close(
        torch.autograd.grad(forms.grow(small).sum(), small)[0], small.exp()
    )

    def loss(x, w):
        y = forms.weigh(x, w)[0]
        return y.sum() + y.sin().sum()

    inputs = x.requires_grad_(), w.requires_grad_()
    y = x * x * w
    expected = torch.autograd.grad(y.sum() + y.sin().sum(), inputs)
    for run in loss, torch.compile(loss, fullgraph=True, dynamic=True):
        torch.testing.assert_close(torch.autograd.grad(run(*inputs), inputs), expected)


def test_no_gradient_is_dropped(forms):
    x, w = torch.randn(3, 4, requires_grad=True), torch.randn(4)
    with pytest.raises(tch_xpu.ArgumentError, match="no `grad_bias`"):
        forms.weigh(x, w, w.clone().requires_grad_())
    with pytest.raises(tch_xpu.ArgumentError, match="no `grad_slope`"):
        forms.weigh(x, w)[1].sum().backward()
    with pytest.raises(tch_xpu.ArgumentError, match="does not require grad"):
        torch.autograd.grad(forms.weigh(x, w)[0].sum(), x, create_graph=True)
    with pytest.raises(tch_xpu.ArgumentError, match="does not require grad"):
        forms.weigh_(x * 1, w)


def test_two_processes_train_with_the_gradients_of_one(forms, tmp_path):
    (tmp_path / "train.py").write_text(f"""
import sys, tch_xpu, torch
import torch.distributed as dist

forms = tch_xpu.load(**{OPTIONS!r})

class Model(torch.nn.Module):
    def __init__(self, weigh):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.weigh = torch.nn.Linear(4, 4), weigh
        self.w = torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        return self.weigh(self.first(x), self.w).square().mean()

rank = int(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
shared = torch.nn.parallel.DistributedDataParallel(Model(lambda x, w: forms.weigh(x, w)[0]))
alone = Model(lambda x, w: x * x * w)
optimizer = torch.optim.SGD([*shared.parameters(), *alone.parameters()], lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    shared(batch.chunk(2)[rank]).backward()
    alone(batch).backward()
    for ours, theirs in zip(shared.parameters(), alone.parameters(), strict=True):
        assert ours.grad.abs().sum() > 0
        torch.testing.assert_close(ours.grad, theirs.grad)
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
""")
    script = """
        import subprocess, sys
        ranks = [subprocess.Popen([sys.executable, "train.py", rank]) for rank in "01"]
        print([rank.wait() for rank in ranks])
    """
    done = python(script, cwd=tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.stdout.endswith("[0, 0]\n"), done.stderr
