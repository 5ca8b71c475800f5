//! What the kernels do not cover still works, and what is wrong is still an error.

use tch_xpu::tch::{Device, Kind, TchError, Tensor};

use crate::{Turn, assert_close, randn};

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn uncovered_cases_go_to_pytorch() {
    type Case = (&'static str, fn(&Tensor) -> Tensor);
    let cases: [Case; 14] = [
        ("add.Tensor", |x| x.to_kind(Kind::Double) + x),
        ("mul.Tensor", |x| Tensor::complex(x, &x.exp()) * x),
        ("mul.Tensor", |x| x * Tensor::from(0.5)),
        ("neg", |x| (x * 9).to_kind(Kind::Int8).neg()),
        ("sum.dim_IntList", |x| x.sum(Kind::Double)),
        ("cumsum", |x| x.cumsum(1, Kind::Double)),
        ("topk", |x| x.to_kind(Kind::Double).topk(2, 1, true, true).1),
        ("cat", |x| Tensor::cat(&[x, &x.to_kind(Kind::Double)], 0)),
        ("_softmax", |x| x.softmax(0, None)),
        ("gelu", |x| x.tr().gelu("none")),
        ("copy_", |x| x.internal_neg_view() + 1),
        ("fill_.Scalar", |x| x.to_kind(Kind::Double).fill_(0.1)),
        ("uniform_", |x| {
            x.to_kind(Kind::Double).uniform_(1., 2.).floor()
        }),
        ("sum.IntList_out", |x| {
            x.sum_intlist_out(&x.get(0).to_kind(Kind::Half), 0, false, None)
        }),
    ];
    let turn = Turn::take();
    let x = randn(&[3, 4]);
    let on_xpu = turn.on(&x);
    for (name, case) in cases {
        let (found, trace) = turn.trace(|| case(&on_xpu));
        assert_close(name, &found, &case(&x));
        assert!(
            trace.declined.contains_key(&*format!("aten::{name}")),
            "{name}: {trace:#?}"
        );
    }
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn transfers_cast_and_keep_strides() {
    let turn = Turn::take();
    let x = randn(&[3, 4]);
    let mut there = turn.xpu.empty([4, 3], Kind::Half).unwrap().tr();
    let mut back = Tensor::empty([3, 4], (Kind::Float, Device::Cpu));
    let ((), trace) = turn.trace(|| {
        there.copy_(&x);
        back.copy_(&there);
    });
    assert!(back.equal(&x.to_kind(Kind::Half).to_kind(Kind::Float)));
    assert_eq!(trace.declined["aten::copy_"], 2);
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn mistakes_give_the_errors_of_pytorch() {
    type Mistake = (&'static str, fn(&Tensor) -> Result<Tensor, TchError>);
    let mistakes: [Mistake; 8] = [
        ("must match the size", |x| x.f_add(&x.tr())),
        ("doesn't match the broadcast shape", |x| {
            x.get(0).copy().f_add_(x)
        }),
        ("can't be cast", |x| x.to_kind(Kind::Int).f_mul_(x)),
        ("more than one element", |x| {
            x.get(0).copy().expand([3, 4], false).f_add_(x)
        }),
        ("out of range", |x| x.f_cumsum(2, None)),
        ("out of range", |x| Ok(x.f_topk(5, 1, true, true)?.0)),
        ("std >= 0", |x| x.copy().f_normal_(0., -1.)),
        ("a leaf Variable", |x| {
            x.copy().set_requires_grad(true).f_relu_()
        }),
    ];
    let turn = Turn::take();
    let x = turn.on(&randn(&[3, 4]));
    for (message, mistake) in mistakes {
        let error = mistake(&x).unwrap_err().to_string();
        assert!(error.contains(message), "wanted {message:?} in: {error}");
    }
}

/// On a GPU, PyTorch's kernel would end the process with a device assert.
#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn a_value_out_of_range_is_an_error_of_ours() {
    let turn = Turn::take();
    let (x, index) = (
        turn.on(&Tensor::from_slice(&[0.5_f32, 2.0, 0.25])),
        turn.on(&Tensor::from_slice(&[1_i64, 77])),
    );
    let (before, own) = (x.to(Device::Cpu), || x.shallow_clone());
    let (results, trace) = turn.trace(|| {
        let ones = x.narrow(0, 0, 2).ones_like();
        [
            (x.f_index_select(0, &index), "found 77"),
            (x.f_gather(0, &index, false), "found 77"),
            (own().f_scatter_(0, &index, &ones), "found 77"),
            (own().f_index_add_(0, &index, &ones), "found 77"),
            (x.narrow(0, 0, 0).f_gather(0, &index, false), "size is 0"),
            (x.f_bernoulli(), "probabilities from 0 to 1"),
            (own().f_bernoulli_(&x), "probabilities from 0 to 1"),
        ]
    });
    for (result, words) in results {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(words), "wanted {words:?} in: {error}");
    }
    trace.assert_only_foreign(&[]);
    assert_close("x", &x, &before);
}
