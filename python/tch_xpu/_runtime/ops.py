"""What the generated functions of a wheel are made of."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.autograd import forward_ad

from .errors import ArgumentError
from .host import no_tensor, refuse_gradient, refuse_tangent, scalar

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_sym_max: Callable[[int, int], int] = torch.sym_max
_definitions: list[torch.library.Library] = []


def _probe(name: str) -> Callable[[], object]:
    """One of torch's private tests. Should it go, every call takes the safe way."""
    return getattr(torch._C, name, lambda: True)


_dispatch_modes = _probe("_len_torch_dispatch_stack")
_function_modes = _probe("_is_torch_function_mode_enabled")
_transforms = _probe("_are_functorch_transforms_active")
_tracing = _probe("_is_tracing")
_autocast = _probe("_is_any_autocast_enabled")
_forward_mode = _probe("_is_fwd_grad_enabled")


def is_observed(*tensors: object) -> bool:
    """Whether a call has to go through torch's dispatcher, which takes microseconds."""
    if torch.compiler.is_compiling() or _autocast():
        return True
    if _dispatch_modes() or _function_modes() or _transforms() or _tracing():
        return True
    for tensor in tensors:
        if type(tensor) in _PLAIN and isinstance(tensor, torch.Tensor):
            if tensor.is_meta or (tensor.requires_grad and torch.is_grad_enabled()):
                return True
        elif hasattr(tensor, "__torch_function__"):
            return True
    return False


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


def device(kernel: str, argument: str, tensor: object) -> torch.device:
    """The device of the input that outputs are put beside."""
    if isinstance(tensor, torch.Tensor):
        return tensor.device
    raise no_tensor(kernel, argument, tensor)


def extent(kernel: str, argument: str, value: int) -> int:
    """An extent that the caller gives, since no input does."""
    is_integer = isinstance(value, (int, Integral, torch.SymInt))
    if not is_integer or isinstance(value, bool) or value < 0:
        raise ArgumentError(kernel, argument, "a size of 0 or more", repr(value))
    return value


def number(kernel: str, argument: str, value: object) -> object:
    """A float as an operator takes it: NumPy's are converted, and tensors refused."""
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return value
    return scalar(kernel, argument, value)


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


def publish(
    name: str, signature: str, build: str, definition: Callable[[str], None]
) -> Any:
    """Has `definition` define an operator, and makes `namespace::name` stand for it.

    Graphs, and the caches of compiled ones, know an operator by its name alone. So the
    true name has a digest of the signature, which stays the same in the next release of
    a wheel. If another build in this process has taken it, the digest covers ours too.
    """
    namespace, _, short = name.partition("::")
    operators = getattr(torch.ops, namespace)
    for text in signature, signature + build:
        unique = f"{short}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        if not hasattr(operators, unique):
            definition(f"{namespace}::{unique}")
            getattr(operators, unique).tch_xpu_build = build
        if (packet := getattr(operators, unique)).tch_xpu_build == build:
            break
    setattr(operators, short, packet)
    # `torch.library.register_autograd` and its kin look a name up here.
    aliases: Any = OPDEFS
    packet.tch_xpu_alias = OPDEFS.get(packet.default.name()) or _Alias(packet.default)
    aliases[name] = packet.tch_xpu_alias
    return packet.default


class _Alias:
    """Passes a registration on to an operator that is no `custom_op`."""

    def __init__(self, operator: object) -> None:
        self._operator = operator

    def __getattr__(self, registration: str) -> Callable[..., Any]:
        return functools.partial(getattr(torch.library, registration), self._operator)


def define(
    name: str,
    kernel: str,
    schema: str,
    run: Callable[..., Any],
    allocate: Callable[..., Any],
) -> None:
    """Defines the operator `namespace::name`, which only returns its results."""

    def without_forward_mode(function: Callable[..., Any]) -> Callable[..., Any]:
        # `custom_op` drops tangents silently, and `torch.func` hides them from us.
        def call(*values: object) -> Any:
            if forward_ad._current_level >= 0 and _forward_mode():
                wanted, found = "no forward-mode AD", "a call that may have tangents"
                raise ArgumentError(kernel, None, wanted, found)
            return function(*values)

        return call

    # Its backward pass is an error, until someone registers a formula.
    operator = torch.library.custom_op(
        name, without_forward_mode(run), mutates_args=(), schema=schema
    )
    operator.register_fake(without_forward_mode(allocate))


def define_mutating(
    name: str,
    kernel: str,
    schema: str,
    run: Callable[..., Any],
    allocate: Callable[..., Any],
    arguments: Sequence[str],
) -> None:
    """Defines an operator that writes to arguments, or has no output.

    Under `custom_op` those would silently get no history. This one refuses any tensor
    that autograd is tracking.
    """
    namespace, _, short = name.partition("::")
    library: Any = torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
    _definitions.append(library)
    library.define(short + schema, tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(getattr(torch.ops, namespace), short).default
    written = [at for at, one in enumerate(operator._schema.arguments) if one.is_write]

    def outputs(values: Sequence[object]) -> list[torch.Tensor]:
        return [v for at in written if isinstance(v := values[at], torch.Tensor)]

    def autograd(*values: object) -> Any:
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(value, torch.Tensor):
                refuse_gradient(kernel, argument, value)
                refuse_tangent(kernel, argument, value)
        # `torch.func` wraps an outer tensor anew for each use, with a new version.
        is_wrapped = torch._C._functorch.is_gradtrackingtensor
        if torch.is_grad_enabled() and any(map(is_wrapped, outputs(values))):
            wanted = "no write under `torch.func`"
            found = "one (use a `torch.autograd.Function`)"
            raise ArgumentError(kernel, None, wanted, found)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*values)

    def in_place(keys: Any, *values: object) -> Any:
        # The launch marks only the plain tensor. Autograd may have saved a wrapper of
        # it, or a compiler's stand-in, and must not use that one's new values either.
        torch.autograd.graph.increment_version(outputs(values))
        with torch._C._AutoDispatchBelowADInplaceOrView():
            below = keys & torch._C._after_ADInplaceOrView_keyset
            return operator.redispatch(below, *values)

    library.impl(short, run, "CompositeExplicitAutograd")
    library.impl(short, autograd, "Autograd")
    library.impl(short, in_place, "ADInplaceOrView", with_keyset=True)
    torch.library.register_fake(name, allocate, lib=library)
    if not written:
        # Or a compiler would drop the call, and with it the kernel's verdict.
        from torch._higher_order_ops import effects

        effects._register_effectful_op(operator, effects._EffectType.ORDERED)
