//! Random operators draw from the device's generator in PyTorch.

use tch_xpu::tch::{self, Device, Kind, Tensor};

use crate::Turn;

pub const OPERATORS: [&str; 6] = [
    "uniform_",
    "normal_",
    "bernoulli_.float",
    "bernoulli_.Tensor",
    "random_.to",
    "random_.from",
];

/// A draw by each of [`OPERATORS`], with the mean and the variance of its distribution.
type Draw = (fn(&Tensor) -> Tensor, f64, f64);
const DRAWS: [Draw; 6] = [
    (|x| x.empty_like().uniform_(-1., 5.), 2., 3.),
    (|x| x.empty_like().normal_(3., 2.), 3., 4.),
    (|x| x.empty_like().bernoulli_float_(0.25), 0.25, 0.1875),
    (|x| x.full_like(0.75).bernoulli(), 0.75, 0.1875),
    (|x| x.empty_like().random_to_(5), 2., 2.),
    (|x| x.randint_like_low_dtype(-4, 3), -1., 4.),
];

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn draws_have_their_distribution_and_follow_manual_seed() {
    let turn = Turn::take();
    let x = turn.xpu.empty([20_000], Kind::Float).unwrap();
    for (name, (draw, mean, variance)) in OPERATORS.into_iter().zip(DRAWS) {
        let two = |seed| {
            tch::manual_seed(seed);
            [draw(&x), draw(&x)].map(|drawn| drawn.to(Device::Cpu))
        };
        let ([first, second], trace) = turn.trace(|| two(7));
        trace.assert_handled(&[name]);
        trace.assert_only_foreign(&[]);

        let found = [first.mean(None), first.var(true)].map(|moment| moment.double_value(&[]));
        assert!(
            (found[0] - mean).abs() < 0.04 * variance.sqrt(),
            "{name}: {found:?}"
        );
        assert!((found[1] / variance - 1.).abs() < 0.05, "{name}: {found:?}");

        let again = two(7);
        assert!(first.equal(&again[0]) && second.equal(&again[1]), "{name}");
        assert!(!first.equal(&second) && !first.equal(&two(8)[0]), "{name}");
    }
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn dropout_passes_gradients_through_its_own_mask() {
    let turn = Turn::take();
    let x = turn
        .xpu
        .ones([1000], Kind::Float)
        .unwrap()
        .set_requires_grad(true);
    let y = x.dropout(0.5, true);
    y.sum(None).backward();
    crate::assert_close("gradient", &x.grad(), &y);
    let kept = y.gt(0).sum(None).int64_value(&[]);
    assert!((400..600).contains(&kept), "{kept}");
}
