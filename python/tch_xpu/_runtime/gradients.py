"""Gives an operator the formula that launches its backward kernel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .errors import ArgumentError


class Role(NamedTuple):
    """An argument of the backward kernel, as `tch_xpu_abi::signature::Role` has it.

    `at` counts the operator's arguments and then its results. For a default, it is that.
    """

    kind: str
    at: Any
    is_optional: bool = False
    dtype: torch.dtype | None = None


class _Like(NamedTuple):
    shape: Sequence[int]
    dtype: torch.dtype
    device: torch.device


def register(
    operator: Any,
    kernel: str,
    names: Sequence[str],
    backward: Callable[..., object],
    roles: Sequence[Role],
) -> None:
    """`backward` takes all of its kernel's tensors, the outputs too.

    It is an operator, and so copies a gradient whose layout the kernel refuses.
    """
    kept, incoming, computed = (
        {role.at for role in roles if role.kind == kind}
        for kind in ("kept", "incoming", "gradient")
    )
    inputs = len(operator._schema.arguments)

    def setup(ctx: Any, inputs: Sequence[object], output: Any) -> None:
        for at, is_needed in enumerate(ctx.needs_input_grad):
            if is_needed and at not in computed:
                wanted = "a tensor that does not require grad"
                found = f"one that does: its backward kernel has no `grad_{names[at]}`"
                raise ArgumentError(kernel, names[at], wanted, found)
        values = [*inputs, *(output if isinstance(output, tuple) else [output])]
        tensors = {
            at: it for at, it in enumerate(values) if isinstance(it, torch.Tensor)
        }
        ctx.set_materialize_grads(False)
        ctx.saved_at = sorted(kept & tensors.keys())
        ctx.save_for_backward(*(tensors[at] for at in ctx.saved_at))
        likes = {at: _Like(it.shape, it.dtype, it.device) for at, it in tensors.items()}
        ctx.values = [likes.get(at, value) for at, value in enumerate(values)]

    def formula(ctx: Any, *given: torch.Tensor | None) -> tuple[object, ...]:
        gradients = dict(enumerate(given, inputs))
        for at, gradient in gradients.items():
            if gradient is not None and at not in incoming:
                found = f"one, but its backward kernel takes no `grad_{names[at]}`"
                raise ArgumentError(kernel, names[at], "no gradient", found)
        saved = dict(zip(ctx.saved_at, ctx.saved_tensors, strict=True))
        needed = {at for at, is_needed in enumerate(ctx.needs_input_grad) if is_needed}

        def argument(role: Role) -> object:
            if role.kind == "default":
                return role.at
            like = ctx.values[role.at]
            if role.kind == "kept" or like is None:
                return saved.get(role.at, like)
            is_wanted = not role.is_optional or role.at in needed
            if gradients.get(role.at) is None and is_wanted:
                new: Any = torch.zeros if role.kind == "incoming" else torch.empty
                dtype = role.dtype or like.dtype
                gradients[role.at] = new(like.shape, dtype=dtype, device=like.device)
            return gradients.get(role.at)

        backward(*map(argument, roles))
        return tuple(gradients[at] if at in needed else None for at in range(inputs))

    torch.library.register_autograd(operator, formula, setup_context=setup)
