//! Each type of argument arrives, and each type of result returns.

use std::sync::mpsc;

use tch_xpu::tch::{self, Device, Kind, Tensor};
use tch_xpu::{Placement, XpuTensor};
use tch_xpu_aten::{Call, Generator, Operand, Results, Scalar, Stop};

use crate::{Turn, values};

/// What `read` makes of the call of `operator` that `work` causes. The call is then declined.
fn seen<R: Results, T: Send + 'static>(
    turn: &mut Turn,
    operator: &str,
    read: fn(&Call<'_>) -> Result<T, Stop>,
    work: impl FnOnce() -> Tensor,
) -> T {
    let (sender, receiver) = mpsc::channel();
    turn.register::<R>(operator, move |call| {
        sender.send(read(call)?).unwrap();
        Err(Stop::Decline)
    });
    drop(work());
    turn.registrations.pop().unwrap().unregister();
    receiver.try_recv().unwrap()
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn tensors_lists_and_options_arrive() {
    let turn = &mut Turn::take();
    let (a, b) = (turn.on(&[1., 2.]), turn.on(&[3.]));
    let read = |call: &Call<'_>| Ok((call.arg::<Vec<Tensor>>("tensors")?, call.arg::<i64>("dim")?));
    let (tensors, dim) = seen::<Tensor, _>(turn, "cat", read, || Tensor::cat(&[&a, &b], -1));
    assert_eq!(tensors[0].data_ptr(), a.data_ptr());
    assert_eq!((values(&tensors[1]), tensors.len(), dim), (vec![3.], 2, -1));

    let read = |call: &Call<'_>| {
        let bounds: [Option<Tensor>; 2] = [call.arg("min")?, call.arg("max")?];
        Ok(bounds.map(|bound| bound.as_ref().map(values)))
    };
    let bounds = seen::<Tensor, _>(turn, "clamp.Tensor", read, || {
        a.clamp_tensor(None, Some(&b))
    });
    assert_eq!(bounds, [None, Some(vec![3.])]);

    let read = |call: &Call<'_>| call.arg::<Vec<Option<Tensor>>>("indices");
    let (grid, index) = (a.view([1, 2]), a.to_kind(Kind::Int64) - 1);
    let work = || grid.index(&[None, Some(&index)]);
    let indices = seen::<Tensor, _>(turn, "index.Tensor", read, work);
    assert!(matches!(indices[..], [None, Some(_)]));
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn integers_kinds_devices_and_strings_arrive() {
    let turn = &mut Turn::take();
    let x = turn.on(&[1., 2.]).view([1, 2]);
    let read = |call: &Call<'_>| {
        let dims: Option<Vec<i64>> = call.arg("dim")?;
        Ok((dims, call.arg::<bool>("keepdim")?, call.arg("dtype")?))
    };
    for kind in [Kind::Half, Kind::BFloat16, Kind::Int, Kind::ComplexFloat] {
        let work = || x.sum_dim_intlist(&[-1, 0][..], true, kind);
        let found = seen::<Tensor, _>(turn, "sum.dim_IntList", read, work);
        assert_eq!(found, (Some(vec![-1, 0]), true, Some(kind)));
    }

    let read = |call: &Call<'_>| call.arg::<String>("approximate");
    assert_eq!(
        seen::<Tensor, _>(turn, "gelu", read, || x.gelu("tanh")),
        "tanh"
    );

    // No argument of this call is a tensor.
    let read = |call: &Call<'_>| {
        let size: Vec<i64> = call.arg("size")?;
        Ok((size, call.arg::<Placement>("device")?, call.xpu()?))
    };
    let xpu = turn.xpu.clone();
    let work = || xpu.empty([3, 0], Kind::Int).unwrap();
    let found = seen::<Tensor, _>(turn, "empty.memory_format", read, work);
    assert_eq!(found, (vec![3, 0], Placement::Xpu(0), xpu));
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_wrapped_number_reads_as_a_number() {
    let turn = &mut Turn::take();
    let x = turn.on(&[1.]);
    let read = |call: &Call<'_>| {
        let number = match call.arg("other")? {
            Operand::Scalar(number) => Some(number),
            Operand::Tensor(_) => None,
        };
        Ok((number, call.arg::<Scalar>("alpha")?))
    };
    let mut other = |work: &dyn Fn() -> Tensor| seen::<Tensor, _>(turn, "add.Tensor", read, work);
    let (one, big) = (Scalar::Int(1), (1 << 53) + 1_i64);
    assert_eq!(other(&|| &x + big), (Some(Scalar::Int(big)), one));
    assert_eq!(other(&|| &x + 0.1), (Some(Scalar::Float(0.1)), one));
    assert_eq!(other(&|| &x + Tensor::from(2.0)), (None, one));
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn random_streams_follow_manual_seed_and_never_overlap() {
    let turn = &mut Turn::take();
    let x = turn.on(&[0.; 8]);
    let read = |call: &Call<'_>| {
        assert!(call.arg::<Option<Generator>>("generator")?.is_none());
        let first = call.reserve_random(5)?;
        // Counted in words, these would wrap round to the same blocks again.
        for blocks in [(1 << 62) - 5, 1 << 62, u64::MAX] {
            assert!(call.reserve_random(blocks).is_err());
        }
        Ok([first, call.reserve_random(1)?].map(|part| (part.seed, part.offset)))
    };
    for seed in [7, 8, 7] {
        tch::manual_seed(seed as i64);
        let found = seen::<(), _>(turn, "uniform_", read, || x.rand_like());
        assert_eq!(found, [(seed, 0), (seed, 5)]);
    }
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn each_type_of_result_returns() {
    let turn = &mut Turn::take();
    let x = turn.on(&[1., 2.]);
    turn.register("sort.stable", |call| {
        let xpu = call.xpu()?;
        Ok((xpu.full([2], 5, Kind::Float)?, xpu.ones([2], Kind::Int64)?))
    });
    let (sorted, order) = x.sort_stable(true, 0, false);
    assert_eq!([values(&sorted), values(&order)], [[5., 5.], [1., 1.]]);

    turn.register("unbind_copy.int", |call| {
        Ok(vec![call.xpu()?.ones([], Kind::Float)?])
    });
    let parts: Vec<_> = x.unbind_copy(0).iter().map(values).collect();
    assert_eq!(parts, [[1.]]);

    turn.register("equal", |_| Ok(false));
    assert!(!x.equal(&x));
    turn.register("_local_scalar_dense", |_| Ok(Scalar::Float(0.25)));
    assert_eq!(x.double_value(&[0]), 0.25);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_written_argument_is_the_result() {
    let turn = &mut Turn::take();
    turn.register("neg.out", |call| {
        let (x, mut out): (Tensor, Tensor) = (call.arg("self")?, call.arg("out")?);
        Ok(out
            .f_resize_(x.size())?
            .f_copy_(&(x.to(Device::Cpu) * 10))?)
    });
    let x = turn.on(&[1., 2.]);
    for requires_grad in [false, true] {
        let out = turn.on(&[]).set_requires_grad(requires_grad);
        let returned = tch::no_grad(|| x.neg_out(&out));
        assert_eq!(values(&out), [10., 20.]);
        assert_eq!(returned.data_ptr(), out.data_ptr());
        assert_eq!(out.requires_grad(), requires_grad);
        assert_eq!(out.placement().unwrap(), Placement::Xpu(0));
    }
}
