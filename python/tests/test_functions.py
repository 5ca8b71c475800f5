"""The functions and operators of a wheel: eager, compiled, traced and under autograd."""

import functools
import importlib
import inspect
import pickle
import sys

import numpy
import pytest
import torch
from support import python, run, unpack
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:Error detected"
)


@pytest.fixture(scope="module")
def shapes(work, shapes_wheel, new_wheel, plain_wheel):
    for archive in shapes_wheel, new_wheel, plain_wheel:
        unpack(archive, work / "site")
    sys.path.append(str(work / "site"))
    return importlib.import_module("shapes")


@pytest.fixture(scope="module")
def scale(shapes):
    return importlib.import_module("my_kernels").scale


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    yield
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def cases():
    """Each kernel's name, arguments, and torch's result."""
    x, wide = torch.randn(7), torch.randn(2, 3, 8)
    return [
        ("gate", (wide,), wide[..., :4] * wide[..., 4:]),
        ("gate", (x[:6],), x[:3] * x[3:6]),
        ("gate", (wide[:0],), wide[:0, :, 4:]),
        ("largest", (wide[0],), tuple(wide[0].max(1))),
        ("count", (5, -2, torch.device("cpu")), torch.arange(-2, 3, dtype=torch.int32)),
        ("differences", (x,), x.diff()),
        ("sample", (wide, True), -wide.flatten()[1::4].half()),
        ("sample", (x[:5], False), x[1:2].half()),
    ]


def test_a_function_allocates_and_returns_its_outputs(shapes):
    for name, arguments, expected in cases():
        for function in getattr(shapes, name), getattr(torch.ops.shapes, name):
            torch.testing.assert_close(function(*arguments), expected, rtol=0, atol=0)


def test_written_arguments_stay_arguments(shapes):
    total, x, old = torch.ones(4), torch.arange(4.0), torch.empty(4)
    assert shapes.accumulate(total, in_=x, lambda_=2.0) is None
    torch.ops.shapes.accumulate(total, x, 1.0, old)
    assert torch.equal(old, 1 + 2 * x) and torch.equal(total, 1 + 3 * x)
    # The launch marks each write, and the operator marks its own once more.
    assert (total._version, old._version, x._version) == (3, 2, 0)


def test_any_name_of_a_parameter_compiles(shapes):
    def call(total, x):
        return shapes.pass_(total, x, mode=5, dispatch_key=2, torch_=0.5, ops=True)

    for function in call, torch.compile(call, fullgraph=True, backend="aot_eager"):
        total, x = torch.ones(7), torch.arange(7.0)
        assert function(total, x).tolist() == [-3, -3]
        assert torch.equal(total, 1 + x / 2)
    # Inductor calls `self` `input`.
    schema = torch.ops.shapes.pass_.default._schema
    assert [argument.name for argument in schema.arguments[:2]] == ["self_", "input"]
    # -1 / 2 is 0, as in C.
    assert call(torch.ones(2), torch.ones(2)).shape == (0,)


def test_numpys_integers_serve_as_sizes(shapes):
    assert shapes.count(numpy.int64(2), numpy.int32(1), "cpu").tolist() == [1, 2]


def test_the_functions_are_typed(shapes, work):
    assert str(inspect.signature(shapes.accumulate)) == (
        "(total: torch.Tensor, in_: torch.Tensor, lambda_: float,"
        " old: torch.Tensor | None = None) -> None"
    )
    assert shapes.gate.__doc__.startswith("gate(x: In<f32, [..rows, 2 * cols]>")
    (work / "site/user.py").write_text(
        "import shapes, torch\n"
        "value, index = shapes.largest(torch.ones(2, 2))\n"
        "shapes.differences(3)\n"
    )
    options = ["--strict", "--no-error-summary", "user.py"]
    report = run("mypy", *options, cwd=work / "site", status=1).stdout
    assert report.startswith('user.py:3: error: Argument 1 to "differences"')
    assert len(report.splitlines()) == 1, report


def test_a_wrong_call_names_the_argument(shapes):
    for call, message in [
        (
            lambda: shapes.gate(torch.ones(3, 5)),
            r"`x`: wanted shape \[..rows, 2 \* cols",
        ),
        (lambda: shapes.gate(torch.ones(())), r"`x`: wanted shape .* found \[\]"),
        (lambda: shapes.largest(torch.ones(3)), r"`x`: .*\[rows, cols\], found \[3\]"),
        (lambda: shapes.largest(torch.ones(3, 0)), "wanted cols > 0"),
        (lambda: shapes.differences(torch.ones(0)), r"`x`: wanted shape \[n \+ 1\]"),
        (lambda: shapes.differences([1.0]), "`x`: wanted a tensor, found a .* list"),
        (lambda: shapes.differences(torch.ones(4).half()), "wanted dtype f32"),
        (lambda: shapes.count(-1, 0, "cpu"), "`n`: wanted a size of 0 or more"),
        (lambda: shapes.count(True, 0, "cpu"), "`n`: wanted a size .* found True"),
    ]:
        with pytest.raises(shapes.ArgumentError, match=message):
            call()


def test_opcheck_passes(shapes, scale):
    x = torch.randn(40)
    operators = [(getattr(torch.ops.shapes, name), args) for name, args, _ in cases()]
    operators += [
        (torch.ops.shapes.accumulate, (x.clone(), x, 2.0, None)),
        (torch.ops.shapes.accumulate, (x.clone(), x, 2.0, x.clone())),
        (torch.ops.my_kernels.scale, (x, 3.0)),
    ]
    for operator, arguments in operators:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_one_compiled_graph_matches_eager_at_every_size(shapes, scale):
    axpy = importlib.import_module("plain_kernels").axpy

    def model(x, total):
        value, index = shapes.largest(shapes.gate(axpy(x + 1, None, 0.5)))
        shapes.accumulate(total, scale(value, 3.0), 2.0)
        steps = shapes.count(x.shape[0], 1, x.device)
        return shapes.differences(total), index + steps, shapes.sample(x, True)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for number, size in enumerate([(5, 12), (9, 20), (40, 14)]):
        x, totals = torch.randn(size), [torch.ones(size[0]) for _ in range(2)]
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            result = compiled(x, totals[0])
        torch.testing.assert_close(result, model(x, totals[1]), rtol=0, atol=0)
        assert torch.equal(*totals) and not torch.equal(totals[0], torch.ones(size[0]))


def test_whatever_traces_or_transforms_sees_the_operator(shapes):
    class Model(torch.nn.Module):
        def forward(self, x):
            return shapes.differences(x)

    x, other = torch.randn(2, 8)
    exported = torch.export.export(Model(), (x,)).module()
    symbolic = torch.fx.symbolic_trace(Model())
    for traced in make_fx(Model())(x), torch.jit.trace(Model(), x), exported, symbolic:
        assert torch.equal(traced(other), other.diff())
    assert shapes.gate(torch.empty(5, 2, 6, device="meta")).shape == (5, 2, 3)
    rows = torch.randn(3, 8)
    assert torch.equal(torch.vmap(shapes.differences)(rows), rows.diff())


def losses(shapes):
    def functional(x):
        return shapes.differences(x).sum() + x.sum()

    def mutating(x):
        shapes.accumulate(total := torch.zeros(4), x, 2.0)
        return total.sum() + x.sum()

    return functional, mutating


@pytest.mark.parametrize("compiled", [False, True])
def test_a_gradient_is_never_silently_wrong(shapes, compiled):
    for loss, message in zip(losses(shapes), ["no autograd formula", "require grad"]):
        if compiled:
            loss = torch.compile(loss, fullgraph=True, backend="aot_eager")
        x = torch.ones(4, requires_grad=True)
        with pytest.raises(Exception, match=message):
            loss(x).backward()
        with torch.no_grad():
            assert loss(x).item() in (4, 12)


def test_a_saved_tensor_that_a_kernel_overwrites_gives_no_gradient(shapes):
    def stale(weight, total):
        loss = (weight * total).sum()
        shapes.accumulate(total, torch.ones_like(total), 2.0)
        return loss

    def sound(weight, total):
        shapes.accumulate(total, torch.ones_like(total), 2.0)
        return (weight * total).sum()

    def compiled(loss):
        return torch.compile(loss, fullgraph=True, backend="aot_eager")

    def gradient(loss, make):
        loss(weight := make().requires_grad_(), make()).backward()
        return weight.grad

    plain = functools.partial(torch.ones, 4)
    for loss, make in [
        (stale, plain),
        (compiled(stale), plain),
        (stale, lambda: TwoTensor(plain(), plain())),
    ]:
        with pytest.raises(Exception, match="modified by an inplace operation"):
            gradient(loss, make)
    for loss in sound, compiled(sound):
        assert gradient(loss, plain).tolist() == [3] * 4
    with pytest.raises(shapes.ArgumentError, match="no write under `torch.func`"):
        torch.func.grad(stale)(plain(), plain())


def test_a_view_is_tracked_with_its_base(shapes):
    x, weight = torch.ones(4), torch.ones(8, requires_grad=True)
    view = (base := torch.ones(8))[4:]
    loss = (weight * base).sum()
    with torch.inference_mode():
        shapes.accumulate(view, x, 1.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    base += weight
    with pytest.raises(shapes.ArgumentError, match="`total`: .* not require grad"):
        shapes.accumulate(view, x, 1.0)


def test_a_learnt_factor_is_not_taken_for_a_number(scale):
    factor = torch.nn.Parameter(torch.tensor(2.0))
    for x in torch.ones(4), torch.ones(4, requires_grad=True):
        with pytest.raises(TypeError, match="`factor`: wanted a number .* Parameter"):
            scale(x, factor)
        with pytest.raises(
            RuntimeError, match="'factor' but instead found type 'Parameter'"
        ):
            torch.ops.my_kernels.scale(x, factor)
    assert make_fx(lambda x: scale(x, numpy.float32(3)))(x)(x).tolist() == [3] * 4


def test_a_compiled_float_may_vary(scale):
    compiled = torch.compile(
        lambda x, by: scale(x, by * 2), fullgraph=True, dynamic=True
    )
    assert [compiled(torch.ones(4), by)[0].item() for by in (1.5, 2.5, 4)] == [3, 5, 8]


def test_forward_mode_and_torch_func_are_refused(shapes):
    x = torch.ones(4)
    for loss in losses(shapes):
        with (
            forward_ad.dual_level(),
            pytest.raises(shapes.ArgumentError, match="tangent"),
        ):
            loss(forward_ad.make_dual(x, x))
        with pytest.raises(Exception, match="setup_context|require grad"):
            torch.func.grad(loss)(x)
        jvp = functools.partial(torch.func.jvp, loss, (x,), (x,))
        for function in jvp, torch.compile(lambda: jvp(), backend="aot_eager"):  # noqa: B023
            with pytest.raises(Exception, match="tangent"):
                function()


def test_an_autograd_function_serves_torch_func(shapes):
    class Differences(torch.autograd.Function):
        forward = staticmethod(lambda x: shapes.differences(x))
        setup_context = staticmethod(lambda context, inputs, output: None)
        jvp = staticmethod(lambda context, tangent: tangent.diff())

    x, tangent = torch.randn(2, 8)
    result = torch.func.jvp(Differences.apply, (x,), (tangent,))
    torch.testing.assert_close(result, (x.diff(), tangent.diff()))


def test_a_registered_formula_gives_the_gradient(shapes):
    def backward(context, gradient):
        (x,) = context.saved_tensors
        return gradient.tile(2) * x.roll(x.shape[-1] // 2, -1)

    def setup(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    torch.library.register_autograd("shapes::gate", backward, setup_context=setup)
    x = torch.randn(3, 8, requires_grad=True)
    (expected,) = torch.autograd.grad((x[:, :4] * x[:, 4:]).square().sum(), x)
    shapes.gate(x).square().sum().backward()
    torch.testing.assert_close(x.grad, expected)


def test_an_operator_takes_the_layouts_that_torch_makes(shapes, scale):
    def double(x):
        return scale(x, 2.0)

    def add_to_itself(x):
        total = x.clone()
        shapes.accumulate(total, total.clone(), 2.0)
        return total

    x = torch.randn(9)
    assert torch.compile(lambda x: double(x[1:].clone()))(x).equal(2 * x[1:])
    assert torch.compile(add_to_itself)(x).equal(3 * x)
    for dim in 0, 1:
        rows = x.view(3, 3)
        assert torch.vmap(double, dim, dim)(rows).equal(2 * rows)
    assert torch.ops.my_kernels.scale(x[:1].expand(4), 2.0).equal(2 * x[:1].expand(4))
    assert double(x.clone().requires_grad_()[1:]).equal(2 * x[1:])

    accumulate, both = torch.ops.shapes.accumulate, x.clone()
    accumulate(both[1:], both[:-1], 1.0, None)
    assert both.equal(torch.cat([x[:1], x[1:] + x[:-1]]))
    with pytest.raises(shapes.ArgumentError, match="overlaps"):
        accumulate(both, x, 1.0, both)


def test_a_function_obeys_register_autocast(shapes, work):
    script = """
        import torch, my_kernels, shapes
        for name in "my_kernels::scale", "shapes::accumulate":
            torch.library.register_autocast(name, "cpu", torch.float32)
        half, total = torch.ones(4, dtype=torch.bfloat16), torch.ones(4)
        with torch.autocast("cpu"):
            shapes.accumulate(total, half, 2.0)
            assert my_kernels.scale(half, 3.0).equal(total)
    """
    python(script, cwd=work / "site")


def test_a_wheels_pickled_kernel_loads_where_that_is_installed(
    shapes, shapes_wheel, tmp_path
):
    (tmp_path / "kernel").write_bytes(
        pickle.dumps(shapes.library.kernel("differences"))
    )
    script = """
        import pickle, torch
        pickle.load(open("kernel", "rb"))(torch.arange(5.0), y := torch.zeros(4))
        print(y.sum().item())
    """
    assert b"/site/" not in (tmp_path / "kernel").read_bytes()
    assert python(script, cwd=unpack(shapes_wheel, tmp_path)).stdout == "4.0\n"
