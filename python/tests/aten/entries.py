"""The entries of PyTorch's OpInfo database that end in our kernels, and their calls."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import noncontiguous_like
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

ENTRIES = {entry.full_name: entry for entry in op_db}
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
DTYPES += [torch.int64, torch.int32, torch.uint8, torch.bool]
NAMES = """
    add sub rsub mul div.no_rounding_mode neg abs exp nn.functional.relu
    eq ne lt le gt ge where fill zero_ clone contiguous to zeros_like full_like
    float half bfloat16 long int byte bool
    sum mean var var.unbiased std std.unbiased prod amax amin argmax argmin any all
    max.reduction_no_dim min.reduction_no_dim
    uniform normal.in_place bernoulli randn rand_like randn_like randint randint_like
    index_select gather scatter scatter_add index_add masked_fill nn.functional.embedding
    cat stack cumsum cumprod sort argsort topk arange
    softmax softmax.with_dtype nn.functional.gelu
""".split()  # noqa: SIM905

# The forms that PyTorch has, and its entries leave out.
IN_PLACE = {
    "nn.functional.relu": [torch.relu_],
    "nn.functional.gelu": [aten.gelu_],
    "fill": [lambda x, value: x.fill_(x.new_full((), value))],
    "bernoulli": [lambda x: x.bernoulli_(0.25)],
    "randint_like": [lambda x, *bounds, **_: x.random_(*bounds)],
}
OUT = {"nn.functional.relu": aten.relu.out, "sum": torch.sum, "prod": torch.prod}


class Call(NamedTuple):
    """Its tensors are on the device, but for those that the sample has on the CPU."""

    function: Callable
    args: tuple
    kwargs: dict

    def __call__(self):
        return self.function(*self.args, **self.kwargs)

    def mapped(self, kind, change):
        return Call(self.function, *tree_map_only(kind, change, self[1:]))

    def __str__(self):
        def brief(x):
            return f"{x.dtype}{list(x.shape)} by {x.stride()} on {x.device}"

        return str(self.mapped(torch.Tensor, brief)[1:])


def _call(entry, sample):
    # This entry's own function is randn_like.
    function = torch.rand_like if entry.name == "rand_like" else entry.op
    return Call(function, (sample.input, *sample.args), sample.kwargs)


def _with_dims_reversed(x):
    """The same values, with the first dim innermost in memory."""
    dims = [*reversed(range(x.dim()))]
    return x.permute(dims).contiguous().permute(dims)


def _in_place(name, call):
    own = ENTRIES[name].inplace_variant
    for function in filter(None, [own, *IN_PLACE.get(name, [])]):
        yield call._replace(function=function)


def _with_out(name, call):
    """Into tensors with gaps, and into empty ones, which the operator resizes."""
    entry = ENTRIES[name]
    function = OUT.get(name, entry.op if entry.supports_out else None)
    # A sample that PyTorch refuses has no result to shape them after.
    with contextlib.suppress(RuntimeError):
        results = tree_leaves(call()) if function else []
        for make in lambda x: noncontiguous_like(x.flip(())), lambda x: x.new_empty(0):
            if outs := tuple(map(make, results)):
                out = outs if len(outs) > 1 else outs[0]
                yield Call(function, call.args, {**call.kwargs, "out": out})


def _gradients(function, *args, **kwargs):
    given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    inputs = [x.requires_grad_() for x in given if x.is_floating_point()]
    result = tree_leaves(function(*args, **kwargs))[0]
    weights = torch.linspace(-1, 2, result.numel(), dtype=result.dtype)
    weights = weights.view(result.shape).to(result.device)
    found = torch.autograd.grad(result, inputs, weights, materialize_grads=True)
    return [x.contiguous() for x in found]


def calls(name, dtype):
    """Each call for the entry, with the name of its form."""
    entry = ENTRIES[name]
    if dtype not in entry.supported_dtypes("cpu"):
        return
    # The reference inputs are the samples, and for many entries a hundred harder ones.
    every = [_call(entry, it) for it in entry.reference_inputs("xpu", dtype)]
    yield from (("plain", call) for call in every)
    if dtype != torch.float32:
        every = [_call(entry, it) for it in entry.sample_inputs("xpu", dtype)]
    for call in every:
        gapped, turned = (
            call.mapped(torch.Tensor, layout)
            for layout in (noncontiguous_like, _with_dims_reversed)
        )
        yield from (("strided", it) for it in (gapped, turned))
        for one in call, gapped:
            yield from (("in place", it) for it in _in_place(name, one))
        for one in call, turned:
            yield from (("out", it) for it in _with_out(name, one))
    if dtype == torch.float32 and entry.supports_autograd:
        for call in (_call(entry, it) for it in entry.sample_inputs("xpu", dtype)):
            # The emulated device has no sparse tensors.
            if not call.kwargs.get("sparse"):
                function = functools.partial(_gradients, call.function)
                yield "backward", call._replace(function=function)


def mistakes(name):
    """The calls that the entry says are errors, with what it says of each."""
    entry = ENTRIES[name]
    found = entry.error_inputs("xpu") if entry.error_inputs_func else []
    return [(_call(entry, it.sample_input), it) for it in found]
