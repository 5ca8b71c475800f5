"""What a call should give: what PyTorch's kernels for the CPU make of the same memory."""

import torch
from torch.utils._pytree import tree_leaves

NARROW = torch.float16, torch.bfloat16


def _all_of(x):
    """Its whole storage."""
    return x.detach().as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)


def copied(call, device, widen=False):
    """The call on copies of its storages, so that strides, gaps and overlaps stay."""
    copies = {}

    def change(it):
        if isinstance(it, torch.dtype):
            return torch.float32 if widen and it in NARROW else it
        if not isinstance(it, torch.Tensor):
            return device if str(it).startswith("xpu") else it
        key = it.untyped_storage()._cdata, it.dtype
        if key not in copies:
            place = device if it.is_xpu else "cpu"
            copies[key] = _all_of(it).to(place, change(it.dtype), copy=True)
        view = copies[key].as_strided(it.shape, it.stride(), it.storage_offset())
        return view.detach()

    return call.mapped((torch.Tensor, torch.dtype, torch.device, str), change)


def _break_ties(name, call, result):
    """PyTorch leaves the order of equal elements open, and ours is the stable one."""
    x, *rest = call.args
    if name == "topk":
        given = dict(zip(["k", "dim", "largest"], rest, strict=False)) | call.kwargs
        given["descending"] = given.get("largest", True)
    else:
        given = dict(zip(["dim", "descending"], rest, strict=False)) | call.kwargs
    dim, descending = given.get("dim", -1), given.get("descending", False)
    if x.dim():
        stable = torch.sort(x, stable=True, dim=dim, descending=descending)
        for to, ordered in zip(reversed(tree_leaves(result)), reversed(stable)):
            to.copy_(ordered.narrow(dim, 0, to.shape[dim]))


def expected(name, call, widen=False):
    """The call on the CPU, and its result or its error."""
    call = copied(call, "cpu", widen)
    try:
        result = call()
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        return call, error
    if name in ("sort", "argsort", "topk") and not call.args[0].requires_grad:
        _break_ties(name, call, result)
    return call, result


def tensors(call, result):
    """The results, and all the memory of the arguments, which shows a stray write."""
    given = [x for x in tree_leaves(call[1:]) if isinstance(x, torch.Tensor)]
    return [x.detach().cpu() for x in (*tree_leaves(result), *map(_all_of, given))]


def layout(x):
    """What TorchInductor asserts of a result: no stride that is never taken counts."""
    taken = [stride for size, stride in zip(x.shape, x.stride()) if size > 1]
    return x.dtype, x.shape, taken if x.numel() else []


def _integers(call):
    *low, high = (it for it in call.args if isinstance(it, int))
    return lambda x: (x == x.floor()) & (x >= sum(low)) & (x < high)


# Our random numbers are not PyTorch's. These tell those that a call may draw.
DRAWS = {
    "uniform": lambda call: lambda x: (x >= call.args[1]) & (x < call.args[2]),
    "rand_like": lambda _: lambda x: (x >= 0) & (x < 1),
    "bernoulli": lambda _: lambda x: (x == 0) | (x == 1),
    "randint": _integers,
    "randint_like": _integers,
    "randn": lambda _: torch.isfinite,
    "randn_like": lambda _: torch.isfinite,
    "normal.in_place": lambda _: torch.isfinite,
}
