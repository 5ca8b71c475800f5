"""`tch_xpu_ops.register` on two emulated GPUs. test_ops_wheel.py runs these."""

import copy
import importlib
import random
import shutil
import threading

import pytest
import reference
import tch_xpu_ops
import torch
from entries import Call
from torch.utils._pytree import tree_leaves
from witness import Witness


@pytest.fixture(autouse=True)
def registered():
    torch.manual_seed(0)
    tch_xpu_ops.register()


@pytest.mark.parametrize("device", ["xpu:0", "xpu:1"])
def test_it_can_be_undone_and_done_again(device):
    x = torch.arange(4.0).to(device)
    for _ in range(2):
        tch_xpu_ops.register()
        with Witness() as seen:
            ours = x + x
        assert (seen.server, seen.handled) == ("ours", {"aten::add.Tensor": 1})
        tch_xpu_ops.unregister()
        with Witness() as seen:
            theirs = x + x
        assert seen.server == "torch" and tch_xpu_ops.registered() == {}
        assert ours.tolist() == theirs.tolist() == [0, 2, 4, 6]
        assert ours.device == x.device


def test_a_call_that_is_declined_is_told_from_one_that_is_served():
    x = torch.tensor([0.1], dtype=torch.float64).xpu()
    with Witness() as seen:
        y = x * x
    assert seen.server == "torch" and not seen.handled
    assert "aten::mul.Tensor" in seen.declined and y.item() == 0.1 * 0.1


def test_an_index_out_of_range_is_an_exception():
    x, index = torch.ones(3).xpu(), torch.tensor([7]).xpu()
    with pytest.raises(RuntimeError, match="wanted one from 0 to 2 .*found 7"):
        x.index_select(0, index)
    assert tch_xpu_ops.registered()["aten::index_select"].failed == 1


def test_random_numbers_follow_manual_seed():
    def draw(seed):
        torch.manual_seed(seed)
        with Witness() as seen:
            x = torch.randn(64, device="xpu")
        assert seen.server == "ours"
        return x.tolist()

    assert draw(1) == draw(1) != draw(2)


def test_a_model_learns_as_on_the_cpu():
    nn = torch.nn
    own = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 8), nn.GELU(), nn.Softmax(-1))
    moved, tokens = copy.deepcopy(own).xpu(), torch.randint(9, [5, 3])
    with Witness() as seen:
        for model, given in (own, tokens), (moved, tokens.xpu()):
            optimiser = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
            for _ in range(3):
                optimiser.zero_grad()
                model(given).sort().values.cumsum(-1).var().backward()
                optimiser.step()
    assert {"aten::gelu", "aten::_softmax", "aten::sort.stable"} <= set(seen.handled)
    torch.testing.assert_close(moved.cpu().state_dict(), own.state_dict())


def test_threads_call_it_on_streams_of_their_own():
    x, sums = torch.arange(1000).xpu(), {}

    def work(factor):
        with torch.xpu.stream(torch.xpu.Stream()):
            sums[factor] = {(x * factor).sum().item() for _ in range(20)}

    threads = [threading.Thread(target=work, args=[factor]) for factor in range(4)]
    with Witness() as seen:
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
    assert sums == {factor: {factor * sum(range(1000))} for factor in range(4)}
    assert seen.handled["aten::mul.Tensor"] == 80


def strided(chance, shape):
    """With its dims in any order in memory, and with gaps, overlaps or repeats."""
    strides, step = [0] * len(shape), 1
    order = chance.sample(range(len(shape)), len(shape))
    if len(shape) > 3 and chance.random() < 0.5:
        order = [1, *reversed(range(2, len(shape))), 0]
    for dim in order:
        strides[dim] = chance.choice([step] * 8 + [2 * step, 1, 0])
        step = max(step, strides[dim] * shape[dim])
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides))
    return torch.randn(reach + 1).xpu().as_strided(shape, strides)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, few: x.neg(),
        lambda x, y, few: x + y,
        lambda x, y, few: few * x,
        lambda x, y, few: torch.where(few > 0, x, y),
        lambda x, y, few: torch.lt(few, y, out=x.new_empty(0, dtype=torch.bool)),
        lambda x, y, few: x.sort(dim=x.dim() // 2, stable=True),
        lambda x, y, few: torch.cat([x], -1),
        lambda x, y, few: torch.cat([x, y], 1),
    ],
)
def test_a_result_has_the_strides_that_pytorch_gives_it(function):
    chance = random.Random(0)
    for _ in range(300):
        shape = chance.choices([1, 2, 3], k=chance.randint(2, 5))
        fewer = [chance.choice([1, size]) for size in shape[chance.randint(0, 1) :]]
        call = Call(
            function, tuple(strided(chance, it) for it in (shape, shape, fewer)), {}
        )
        with Witness() as seen:
            found = tree_leaves(call())
        assert seen.server == "ours"
        wanted = tree_leaves(reference.copied(call, "cpu")())
        for got, want in zip(found, wanted, strict=True):
            assert reference.layout(got) == reference.layout(want), str(call)
            assert torch.equal(got.cpu(), want) and not got._is_view()


@pytest.mark.parametrize(
    "operator, function",
    [
        ("aten::topk", lambda x: x.topk(3)),
        ("aten::sort.stable", torch.sort),
    ],
)
def test_a_fallback_of_torchinductor_reaches_our_kernel(
    monkeypatch, operator, function
):
    # Inductor asks for Triton even where, as here, a graph has nothing but fallbacks.
    monkeypatch.setattr("torch._inductor.scheduler.has_triton", lambda: True)
    # Its code asserts the strides of each result, which for `sort` are the input's.
    x = torch.randn(600, 5).T
    compiled, given = torch.compile(function, fullgraph=True), x.xpu()
    _, (code,) = torch._inductor.utils.run_and_get_code(compiled, given)
    assert f"torch.ops.{operator.replace('::', '.')}" in code
    with Witness() as seen:
        found = compiled(given)
    assert (seen.server, seen.handled) == ("ours", {operator: 1})
    torch.testing.assert_close([it.cpu() for it in found], list(function(x)))


def test_a_second_wheel_with_a_crate_registers_above_the_first(monkeypatch, tmp_path):
    shutil.copytree(tch_xpu_ops.__path__[0], tmp_path / "other_ops")
    monkeypatch.syspath_prepend(tmp_path)
    other, x = importlib.import_module("other_ops"), torch.ones(2).xpu()
    other.register()
    with Witness() as seen:
        assert x.neg().tolist() == [-1, -1]
    assert other.registered()["aten::neg"].handled == 1 and not seen.handled
    other.unregister()
    with Witness() as seen:
        x.neg()
    assert seen.server == "ours"
