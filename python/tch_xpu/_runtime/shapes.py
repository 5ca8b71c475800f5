"""What generated code works out its outputs with. It runs on symbolic integers too."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral

import torch

from .errors import ArgumentError
from .host import no_tensor

_sym_max: Callable[[int, int], int] = torch.sym_max


def shape(
    kernel: str, argument: str, tensor: object, extents: str, rank: int, flattens: bool
) -> Sequence[int]:
    """The shape of an input that an output's shape depends on."""
    if not isinstance(tensor, torch.Tensor):
        raise no_tensor(kernel, argument, tensor)
    if tensor.is_nested:
        raise ArgumentError(kernel, argument, "a strided tensor", "a nested one")
    sizes = tensor.shape
    if len(sizes) < rank - 1 if flattens else len(sizes) != rank:
        raise ArgumentError(kernel, argument, f"shape {extents}", str(list(sizes)))
    return sizes


def tensor(kernel: str, argument: str, value: object) -> torch.Tensor:
    """The input that gives outputs their device or dtype."""
    if isinstance(value, torch.Tensor):
        return value
    raise no_tensor(kernel, argument, value)


def integer(kernel: str, argument: str, value: int) -> int:
    """A passed integer that an output's extent has."""
    if not isinstance(value, (int, Integral, torch.SymInt)) or isinstance(value, bool):
        raise ArgumentError(kernel, argument, "an integer", repr(value))
    return value


def extent(kernel: str, argument: str, value: int) -> int:
    """An extent that the caller gives, since no input does."""
    is_integer = isinstance(value, (int, Integral, torch.SymInt))
    if not is_integer or isinstance(value, bool) or value < 0:
        raise ArgumentError(kernel, argument, "a size of 0 or more", repr(value))
    return value


def or_zero(size: int) -> int:
    """In place of a negative size, one with which the launch can refuse the call."""
    return _sym_max(size, 0)


def quotient(left: int, right: int) -> int:
    """Rounds toward zero. By zero any result will do: the launch refuses the call."""
    if right == 0:
        return 0
    size = abs(left) // abs(right)
    return size if bool(left < 0) == bool(right < 0) else -size


def remainder(left: int, right: int) -> int:
    return left - right * quotient(left, right)


def stride(of: torch.Tensor, at: int, count: int) -> int:
    """Number `at` of a signature's `count` strides. The first may stand for several."""
    if at > 0:
        return of.stride(at - count)
    taken = (dim for dim in range(of.dim() - count, -1, -1) if of.shape[dim] != 1)
    return next(map(of.stride, taken), of.numel())


def strides(shape: Sequence[int], wanted: Sequence[int | None]) -> list[int]:
    """Those of an output. Where any will do, it is the first that overlaps nothing."""
    if not wanted:
        return []
    leading = shape[: len(shape) - len(wanted) + 1]
    sizes = [math.prod(leading), *shape[len(leading) :]]
    free = 1
    for size, step in zip(sizes, wanted, strict=True):
        free = _sym_max(free, 0 if step is None else size * step)
    chosen: list[int] = []
    for size, step in zip(sizes[::-1], wanted[::-1], strict=True):
        chosen.insert(0, free if step is None else or_zero(step))
        free *= _sym_max(size, 1) if step is None else 1
    first = [chosen[0] * math.prod(leading[at + 1 :]) for at in range(len(leading))]
    return [*first, *chosen[1:]]
