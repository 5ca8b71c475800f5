//! Registration itself, beside a user's own kernel, and from several threads.

use std::path::Path;
use std::thread;

use tch_xpu::XpuKind;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_aten::{Operand, Scalar, Stop};

use crate::{Turn, assert_close, randn};

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn registering_twice_is_once_and_unregistering_undoes_it() {
    let turn = Turn::take();
    let x = randn(&[5]);
    let on_xpu = turn.on(&x);
    // SAFETY: the turn has made the first call.
    unsafe { tch_xpu_ops::register() }.unwrap();
    tch_xpu_ops::unregister();
    assert!(tch_xpu_ops::registered().is_empty());
    let before = tch_xpu_aten::counts();
    assert_close("exp", &on_xpu.exp(), &x.exp());
    assert_eq!(tch_xpu_aten::counts(), before);

    // SAFETY: the turn has made the first call.
    unsafe { tch_xpu_ops::register() }.unwrap();
    let (_, trace) = turn.trace(|| (on_xpu.exp(), x.exp()));
    assert_eq!(trace.handled, [("aten::exp", 1)].into());
}

tch_xpu::kernels! {
    unsafe library Mine {
        fn add(a: In<f32, [..n]>, b: In<f32, [..n]>, sum: Out<f32, [..n]>, n: i32, queue)
            where n % 16 == 0;
    }
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn a_users_own_kernel_comes_first_and_ours_takes_the_rest() {
    let turn = Turn::take();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels/described.cpp");
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join(libloading::library_filename("mine"));
    let target = if turn.xpu.kind() == XpuKind::Gpu {
        "spirv"
    } else {
        "cpu"
    };
    let mut kernels = tch_xpu_build::Kernels::new("described");
    kernels
        .file(source)
        .targets([target])
        .build_to(&library)
        .unwrap();
    // SAFETY: the declaration above is that of this source.
    let mine = unsafe { Mine::open(&turn.xpu, library) }.unwrap();

    // It gives a + 2 b, so that a result shows who made it.
    let add = move |call: &tch_xpu_aten::Call<'_>| {
        let a: Tensor = call.arg("self")?;
        let (Operand::Tensor(b), Scalar::Int(1)) = (call.arg("other")?, call.arg("alpha")?) else {
            return Err(Stop::Decline);
        };
        if a.kind() != Kind::Float || a.size() != b.size() || !a.numel().is_multiple_of(16) {
            return Err(Stop::Decline);
        }
        let mut sum = a.empty_like();
        mine.add(&a, &(b * 2), &mut sum)?;
        Ok(sum)
    };
    // SAFETY: the turn has registered this operator before.
    let registration = unsafe { tch_xpu_aten::register("aten::add.Tensor", add) };
    let x = randn(&[32]);
    let a = turn.on(&x).set_requires_grad(true);
    let part = a.narrow(0, 0, 5);
    let (sums, trace) = turn.trace(|| [&a + &a, &part + &part, &a + 1]);
    registration.unwrap().unregister();

    assert_close("theirs", &sums[0], &(&x * 3));
    assert_close("ours", &sums[1], &(x.narrow(0, 0, 5) * 2));
    assert_close("ours", &sums[2], &(&x + 1));
    assert!(sums.iter().all(Tensor::requires_grad));
    trace.assert_only_foreign(&[]);
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn threads_run_operators_on_streams_of_their_own() {
    let turn = Turn::take();
    let work = |x: &Tensor| {
        (x * 2 - 1)
            .relu()
            .cumsum(1, None)
            .sort(0, true)
            .0
            .mean_dim(1, false, None)
    };
    let ((), trace) = turn.trace(|| {
        thread::scope(|scope| {
            for x in [(); 4].map(|()| randn(&[9, 33])) {
                let turn = &turn;
                scope.spawn(move || {
                    let _stream = tch_xpu_testing::enter(&turn.xpu.new_stream().unwrap());
                    let on_xpu = turn.on(&x);
                    (0..10).for_each(|_| assert_close("work", &work(&on_xpu), &work(&x)));
                });
            }
        });
    });
    assert_eq!(trace.handled["aten::cumsum"], 40);
    trace.assert_only_foreign(&[]);
}
