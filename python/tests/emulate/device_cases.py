"""PyTorch on two emulated GPUs. test_emulate.py runs these, and the CPU is their reference."""

import copy
import io
import os

import pytest
import tch_xpu
import torch
from torch.nn import functional


def test_the_devices_say_what_they_are():
    assert torch.xpu.is_available() and torch.xpu.device_count() == 2
    assert torch.accelerator.current_accelerator().type == "xpu"
    first, second = map(torch.xpu.get_device_properties, range(2))
    assert "B580" in first.name and "emulated" in first.name and "B390" in second.name
    assert (first.gpu_eu_count, first.sub_group_sizes) == (160, [16, 32])
    assert first.has_subgroup_2d_block_io and torch.xpu.is_bf16_supported(False)


def write_out(x):
    return torch.cumsum(x, 1, out=x.new_empty(0))


def write_view(x):
    x = x.clone()
    x.mT[1, :, ::2].mul_(3)
    return x.index_put_((torch.tensor([0]),), x[1:2] + torch.tensor(1.0))


@pytest.mark.parametrize(
    "function",
    [
        write_out,
        write_view,
        lambda x: x[x > 0].sort()[0],
        lambda x: x.half().to(torch.float8_e4m3fn).float(),
        lambda x: torch.cat([x, x.flip(1)]).softmax(-1).topk(2)[1],
        lambda x: torch.fft.rfft(x).conj() * 2,
        lambda x: torch.linalg.solve(x[0, 0], x[1, 0]),
        lambda x: torch._foreach_add([x, x[0]], 1)[1],
        lambda x: x.new_empty(0).set_(x.untyped_storage(), 3, (2, 2), (5, 1)),
        lambda x: torch.arange(5, device=x.device) * x.sum().item(),
    ],
)
def test_an_operator_gives_what_it_does_on_the_cpu(function):
    x = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    got = function(x.to("xpu:1"))
    assert got.device == torch.device("xpu:1")
    torch.testing.assert_close(got.cpu(), function(x))


def test_a_model_with_convolutions_and_attention_learns_alike():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.LayerNorm(6)]
    own, x = torch.nn.Sequential(*layers), torch.randn(2, 3, 8, 8)
    moved = copy.deepcopy(own).xpu()
    for model, given in (own, x), (moved, x.xpu()):
        y = model(given)
        attended = functional.scaled_dot_product_attention(y, y, y, is_causal=True)
        attended.sin().sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    saved = io.BytesIO()
    torch.save(moved.state_dict(), saved)
    saved.seek(0)
    loaded = torch.load(saved)
    assert loaded["0.weight"].is_xpu
    torch.testing.assert_close(
        loaded, own.state_dict(), check_device=False, atol=1e-4, rtol=1e-4
    )


def test_what_a_gpu_refuses_is_refused():
    x = torch.ones(2, 2, device="xpu")
    for other in x.cpu(), x.to("xpu:1"):
        with pytest.raises(RuntimeError, match="same device"):
            torch.mm(x, other)
    with pytest.raises(TypeError, match="xpu"):
        x.numpy()
    with pytest.raises(RuntimeError, match="out of range"):
        torch.ones(1, device="xpu:2")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(13 << 30, dtype=torch.uint8, device="xpu")


def test_random_numbers_follow_the_devices_generator():
    torch.manual_seed(5)
    on_cpu, state = torch.get_rng_state(), torch.xpu.get_rng_state()
    first, second = torch.rand(9, device="xpu"), torch.rand(9, device="xpu")
    torch.xpu.set_rng_state(state)
    own = torch.Generator("xpu").manual_seed(5)
    assert torch.equal(first, torch.rand(9, device="xpu", generator=own))
    assert torch.equal(first, torch.rand(9, device="xpu"))
    assert not torch.equal(first, second) and torch.equal(on_cpu, torch.get_rng_state())


def test_streams_events_and_memory():
    side, main = torch.xpu.Stream(1, priority=-1), torch.xpu.current_stream(1)
    start, end = (torch.xpu.Event(enable_timing=True) for _ in range(2))
    before = torch.xpu.memory_allocated(1)
    side.wait_stream(main)
    with torch.xpu.stream(side):
        assert (torch.xpu.current_device(), torch.xpu.current_stream()) == (1, side)
        start.record()
        x = torch.ones(1000).pin_memory().to("xpu", non_blocking=True)
        end.record()
    x.record_stream(main)
    torch.xpu.synchronize(1)
    assert end.query() and side.query() and start.elapsed_time(end) > 0
    assert side.priority == -1 and side.sycl_queue != main.sycl_queue
    assert torch.xpu.current_device() == 0 and torch.xpu.current_stream(1) == main
    assert torch.xpu.memory_allocated(1) - before == 4096
    assert torch.ones(1).pin_memory().is_pinned() and x.sum() == 1000
    torch.xpu.empty_cache()


def test_our_own_launch_guards_the_device_of_its_tensors():
    library = tch_xpu.Library(os.environ["WHERE"])
    where = library.kernel("where(out: Out<i32, [2]>, queue)")
    for device in 1, 0:
        out = torch.empty(2, dtype=torch.int32, device=f"xpu:{device}")
        with torch.xpu.device(1 - device):
            where(out)
            assert torch.xpu.current_device() == 1 - device
        assert out.tolist() == [device, device]
