//! Autograd works above a registered kernel.

use tch_xpu::XpuTensor;
use tch_xpu::tch::{self, Device, Kind, Tensor};

use crate::{Turn, counted, shifted, values};

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn backward_uses_the_result_and_reaches_kernels_on_its_own_thread() {
    let turn = &mut Turn::take();
    let x = turn.on(&[1., 2.]).set_requires_grad(true);
    turn.register("exp", |call| {
        assert!(!call.arg::<Tensor>("self")?.requires_grad());
        shifted(10.)(call)
    });
    turn.register("mul.Tensor", |call| {
        let [a, b]: [Tensor; 2] = [call.arg("self")?, call.arg("other")?];
        Ok((a.to(Device::Cpu) * b.to(Device::Cpu) * 2).to_xpu(&call.xpu()?)?)
    });
    // The gradient of exp is the product of the incoming gradient and the result.
    x.exp().sum(Kind::Float).backward();
    assert_eq!(values(&x.grad()), [22., 24.]);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_composite_operator_is_decomposed_when_a_gradient_is_wanted() {
    let turn = &mut Turn::take();
    turn.register("square", shifted(100.));
    let x = turn.on(&[3.]).set_requires_grad(true);
    let counts = counted("aten::square", || {
        assert_eq!(values(&x.detach().square()), [103.]);
        assert_eq!(values(&tch::no_grad(|| x.square())), [103.]);
        x.square().sum(Kind::Float).backward();
    });
    assert_eq!((counts, values(&x.grad())), ([2, 1, 0], vec![6.]));

    turn.registrations.pop().unwrap().unregister();
    x.square().sum(Kind::Float).backward();
    assert_eq!(values(&x.grad()), [12.]);
    assert_eq!(values(&x.detach().square()), [9.]);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_write_by_a_kernel_is_seen_by_autograd() {
    let turn = &mut Turn::take();
    turn.register("zero_", |_| Ok(()));
    let x = turn.on(&[1.]).set_requires_grad(true);
    let mut y = x.exp();
    let loss = y.sum(Kind::Float);
    let _ = tch::no_grad(|| y.zero_());
    crate::assert_error(loss.f_backward(), &["modified by an inplace operation"]);
}
