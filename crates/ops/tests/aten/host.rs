//! Operands on the CPU need no CPU executor, whose runtime a machine with a GPU may lack.

use std::env;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Xpu};
use tch_xpu_ops as ops;

use crate::process::alone;
use crate::{Turn, assert_close, randn};

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn operands_on_the_cpu_need_no_executor() {
    alone(without_an_executor);
}

fn without_an_executor() {
    let turn = Turn::take();
    // The rig needs that very runtime. But no further device opens while this is invalid.
    // SAFETY: this process runs one test, which has given no other thread any work yet.
    unsafe { env::set_var("TCH_XPU_CHECK", "neither") };
    assert!(Xpu::cpu().is_err());

    let (host, two) = (randn(&[5]), Tensor::from(2_f32));
    let (x, yes) = (turn.on(&host), Tensor::from(true));
    assert_close("add", &ops::add(&x, &two).unwrap(), &(&host + 2));
    assert_close("div", &ops::div(&two, &x).unwrap(), &(&two / &host));
    let filled = ops::masked_fill(&x, &yes, 3).unwrap();
    assert_close("masked_fill", &filled, &host.full_like(3));
    assert!(matches!(ops::add(&x, &host), Err(Error::Invalid { .. })));

    let (found, trace) = turn.trace(|| (&x * &two).masked_fill(&yes.logical_not(), 3));
    assert_close("registered", &found, &(&host * 2));
    trace.assert_only_foreign(&[]);

    // PyTorch takes probabilities that are on the CPU.
    let sure = host.ones_like().to_kind(Kind::Half);
    let (drawn, trace) = turn.trace(|| x.empty_like().bernoulli_(&sure));
    assert_close("bernoulli_", &drawn, &host.ones_like());
    assert!(trace.declined.contains_key("aten::bernoulli_.Tensor"));
}
