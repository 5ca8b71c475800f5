"""Gives a kernel memory that it can take.

To torch a copy has only its values. So a compiler may drop the user's `clone()`, `vmap`
passes slices, and autograd passes expanded gradients: an operator must take any layout.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from .errors import ArgumentError


def align(output: torch.Tensor, alignment: int) -> None:
    """Gives a new tensor other memory, if its own is not aligned as the kernel asks."""
    if output.data_ptr() % alignment:
        room = output.new_empty(output.nbytes + alignment, dtype=torch.uint8)
        start = -room.data_ptr() % alignment
        # A slice of the storage, so that the offset is 0 as in the fake implementation.
        memory = room.untyped_storage()[start : start + output.nbytes]
        output.set_(memory, 0, output.shape, output.stride())


def with_copies(
    run: Callable[..., Any], tensors: Mapping[int, tuple[int, bool]]
) -> Callable[..., Any]:
    """`tensors` has, by position, each one's alignment and whether it is written."""

    def call(*values: Any) -> Any:
        try:
            return run(*values)
        except ArgumentError:
            given = {at: values[at] for at in tensors if _is_strided(values[at])}
            written = [at for at in given if tensors[at][1]]
            shared = {
                at
                for at, tensor in given.items()
                if any(to != at and _may_meet(tensor, given[to]) for to in written)
            }
            unfit = {
                at
                for at, tensor in given.items()
                if at in shared or not _fits(tensor, tensors[at][0])
            }
            # No order of the writes to shared memory would be the right one.
            if not unfit or shared.intersection(written):
                raise
        copies = {at: _copy(given[at], tensors[at][0]) for at in unfit}
        result = run(*(copies.get(at, value) for at, value in enumerate(values)))
        for at in unfit.intersection(written):
            given[at].detach().copy_(copies[at])
        return result

    return call


def _is_strided(value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return value.layout == torch.strided and not value.is_nested


def _fits(tensor: torch.Tensor, alignment: int) -> bool:
    return tensor.is_contiguous() and tensor.data_ptr() % alignment == 0


def _may_meet(one: torch.Tensor, other: torch.Tensor) -> bool:
    def end(tensor: torch.Tensor) -> int:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        last = sum((size - 1) * stride for size, stride in steps)
        return tensor.data_ptr() + (last + 1) * tensor.element_size()

    has_memory = one.numel() > 0 and other.numel() > 0
    return has_memory and one.data_ptr() < end(other) and other.data_ptr() < end(one)


def _copy(tensor: torch.Tensor, alignment: int) -> torch.Tensor:
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    align(copy, alignment)
    return copy.copy_(tensor.detach())
