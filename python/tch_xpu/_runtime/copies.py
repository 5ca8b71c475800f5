"""Gives a kernel memory that it can take.

To torch a copy has only its values. So a compiler may drop the user's `clone()`, `vmap`
passes slices, and autograd passes expanded gradients: an operator must take any layout.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from .errors import ArgumentError
from .host import span


def align(output: torch.Tensor, alignment: int) -> None:
    """Gives a new tensor other memory, if its own is not aligned as the kernel asks."""
    if output.data_ptr() % alignment:
        size = output.untyped_storage().nbytes()
        room = output.new_empty(size + alignment, dtype=torch.uint8)
        start = -room.data_ptr() % alignment
        # A slice of the storage, so that the offset is 0 as in the fake implementation.
        memory = room.untyped_storage()[start : start + size]
        output.set_(memory, 0, output.shape, output.stride())


class Wanted(NamedTuple):
    """What a signature says of a tensor."""

    name: str
    alignment: int
    is_written: bool
    has_strides: bool


def with_copies(
    run: Callable[..., Any], tensors: Mapping[int, Wanted]
) -> Callable[..., Any]:
    """`tensors` is by position. Only those that a launch refuses are copied."""

    def call(*values: Any) -> Any:
        copies: dict[int, torch.Tensor] = {}
        refusals = []
        while True:
            try:
                result = run(*(copies.get(at, v) for at, v in enumerate(values)))
                break
            except ArgumentError as refusal:
                refusals.append(refusal)
            given = {
                at: values[at]
                for at in tensors
                if at not in copies and _is_strided(values[at])
            }
            blamed = _blamed(refusals[-1], given, tensors)
            written = [at for at in given if tensors[at].is_written]
            # No order of the writes to shared memory would be the right one.
            if not blamed or any(
                _may_meet(given[a], given[b])
                for a in blamed
                for b in written
                if a in written and a != b
            ):
                raise refusals[-1]
            copies.update(
                {at: _copy(given[at], tensors[at].alignment) for at in blamed}
            )
        for at, copy in copies.items():
            if tensors[at].is_written:
                values[at].detach().copy_(copy)
        return result

    return call


def _blamed(
    refusal: ArgumentError,
    given: Mapping[int, torch.Tensor],
    tensors: Mapping[int, Wanted],
) -> list[int]:
    """The tensors whose copies might pass."""
    if "overlaps" in refusal.wanted:
        return [at for at in given if f"`{tensors[at].name}`" in refusal.found]
    unfit = [
        at
        for at, tensor in given.items()
        if not tensor.is_contiguous() or tensor.data_ptr() % tensors[at].alignment
    ]
    if named := [at for at in unfit if tensors[at].name == refusal.argument]:
        return named
    # A stride may have broken a condition, or have bound a name that others share.
    is_about_strides = "strides" in refusal.wanted or refusal.argument is None
    return [at for at in unfit if is_about_strides and tensors[at].has_strides]


def _is_strided(value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return value.layout == torch.strided and not value.is_nested


def _may_meet(one: torch.Tensor, other: torch.Tensor) -> bool:
    if not one.numel() or not other.numel():
        return False
    return -span(one) < one.data_ptr() - other.data_ptr() < span(other)


def _copy(tensor: torch.Tensor, alignment: int) -> torch.Tensor:
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    align(copy, alignment)
    return copy.copy_(tensor.detach())
