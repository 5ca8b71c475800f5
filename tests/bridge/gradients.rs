//! `backward()` through a kernel that names its backward kernel.

use tch_xpu::XpuTensor;
use tch_xpu::tch::{self, Device, Kind, Tensor};

use crate::forms::forms;
use crate::support::{self, assert_error};

fn leaves(tracked: [bool; 2]) -> [Tensor; 2] {
    let x = (Tensor::arange(24, (Kind::Float, Device::Cpu)) / 8 - 1).view([2, 3, 4]);
    let w = Tensor::from_slice(&[1_f32, -2.0, 0.5, 3.0]);
    [
        x.set_requires_grad(tracked[0]),
        w.set_requires_grad(tracked[1]),
    ]
}

/// `x^power * w` and its slope, by the kernel.
fn weigh(
    x: &Tensor,
    w: &Tensor,
    bias: Option<&Tensor>,
    power: Option<i32>,
) -> tch_xpu::Result<[Tensor; 2]> {
    let xpu = support::xpu();
    let [mut y, mut slope] = [(); 2].map(|()| xpu.empty(x.size(), Kind::Float).unwrap());
    let bias = bias.map(|it| it.to_xpu(&xpu)).transpose()?;
    forms(&xpu).weigh(
        &x.to_xpu(&xpu)?,
        &w.to_xpu(&xpu)?,
        bias.as_ref(),
        &mut y,
        &mut slope,
        power,
    )?;
    Ok([y, slope])
}

#[test]
fn gradients_are_torchs() {
    for (tracked, power) in [
        ([true, true], None),
        ([true, false], Some(3)),
        ([false, true], Some(1)),
    ] {
        let (ours, theirs) = (leaves(tracked), leaves(tracked));
        let [y, _] = weigh(&ours[0], &ours[1], None, power).unwrap();
        let expected = theirs[0].pow_tensor_scalar(i64::from(power.unwrap_or(2))) * &theirs[1];
        for y in [y.to(Device::Cpu), expected] {
            (y.sum(None) + y.sin().sum(None)).backward();
        }
        for ((ours, theirs), tracked) in ours.iter().zip(&theirs).zip(tracked) {
            assert_eq!(ours.grad().defined(), tracked);
            assert!(!tracked || ours.grad().allclose(&theirs.grad(), 1e-5, 1e-6, false));
        }
    }
    let [x, w] = leaves([true; 2]);
    assert!(!tch::no_grad(|| weigh(&x, &w, None, None)).unwrap()[0].requires_grad());
}

#[test]
fn no_gradient_is_dropped() {
    let ([x, w], xpu) = (leaves([true, false]), support::xpu());
    let bias = w.copy().set_requires_grad(true);
    assert_error(
        weigh(&x, &w, Some(&bias), None),
        &["`bias`", "has no `grad_bias`"],
    );
    let failure = |output: &Tensor, create_graph| {
        let loss = output.to(Device::Cpu).sum(None);
        Tensor::f_run_backward(&[loss], &[&x], true, create_graph)
            .unwrap_err()
            .to_string()
    };
    let [y, mut slope] = weigh(&x, &w, None, None).unwrap();
    assert!(failure(&slope, false).contains("takes no `grad_slope`"));
    assert!(failure(&y, true).contains("does not require grad"));
    tch::no_grad(|| slope.copy_(&x));
    assert!(failure(&y, false).contains("modified by an inplace operation"));

    let [x, w] = [x, w].map(|it| it.to_xpu(&xpu).unwrap());
    let in_place = forms(&xpu).weigh(&x, &w, None, &mut x.detach(), &mut slope.detach(), None);
    assert_error(in_place, &["`y`: wanted an output of its own"]);
}
