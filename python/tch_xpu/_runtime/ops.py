"""Makes the generated functions of a wheel operators of torch."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.autograd import forward_ad

from . import loader
from .errors import ArgumentError
from .host import refuse_gradient, refuse_tangent, scalar

_PLAIN = (torch.Tensor, torch.nn.Parameter)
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


def shortcut(
    kernel: object, outputs: Callable[..., object], sources: Sequence[int | None]
) -> Callable[..., Any]:
    """Allocates and launches natively. Else it gives `None`, as for an observed call."""
    observers = [_autocast, _dispatch_modes, _function_modes, _transforms, _tracing]
    native = loader.extension().Shortcut
    call: Callable[..., Any] = native(kernel, outputs, sources, observers, torch.dtype)
    return call


def number(kernel: str, argument: str, value: object) -> object:
    """A float as an operator takes it: NumPy's are converted, and tensors refused."""
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return value
    return scalar(kernel, argument, value)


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


def _padded(schema: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Torch leaves out the last arguments if they are the defaults."""
    defaults = [
        it.default_value for it in torch._C.parse_schema(f"f{schema}").arguments
    ]
    return lambda *values: function(*values, *defaults[len(values) :])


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

        return _padded(schema, call)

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
        given = (value for at, value in enumerate(values) if at in written)
        return [value for value in given if isinstance(value, torch.Tensor)]

    def autograd(*values: object) -> Any:
        for argument, value in zip(arguments, values, strict=False):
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

    library.impl(short, _padded(schema, run), "CompositeExplicitAutograd")
    library.impl(short, autograd, "Autograd")
    library.impl(short, in_place, "ADInplaceOrView", with_keyset=True)
    torch.library.register_fake(name, _padded(schema, allocate), lib=library)
    if not written:
        # Or a compiler would drop the call, and with it the kernel's verdict.
        from torch._higher_order_ops import effects

        effects._register_effectful_op(operator, effects._EffectType.ORDERED)
