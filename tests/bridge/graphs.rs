//! Capturing launches, and replaying them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Library, Result, Xpu, XpuTensor};

use crate::support::{
    Described, Stall, alone, assert_error, described, enter, foreign_twin, on, plain, values, xpu,
};

/// Gives the row sums of `5 * x + 6 * y`, and counts its runs three times over. Each tensor between
/// the launches is dropped before the next one is allocated.
fn ten_launches(kernels: &Described, x: &Tensor, y: &Tensor, runs: &mut Tensor) -> Result<Tensor> {
    let add = |a: &Tensor, b: &Tensor| {
        let mut sum = a.f_empty_like()?;
        kernels.add(a, b, &mut sum).map(|()| sum)
    };
    let mut total = add(x, x)?;
    for _ in 0..3 {
        total = add(&total, y)?;
        kernels.increment(runs, 1)?;
    }
    total = add(&total, &total)?;
    total = add(&total, x)?;
    let mut sums = x.xpu()?.empty([4], Kind::Float)?;
    kernels.row_sums(&total.f_view([4, 16])?, &mut sums)?;
    Ok(sums)
}

#[test]
fn ten_captured_launches_replay_three_times_with_new_inputs() {
    let xpu = xpu();
    let kernels = described(&xpu);
    let [mut x, mut y] = [(); 2].map(|()| on(&xpu, &[0.0_f32; 64]));
    let (mut runs, mut eager_runs) = (on(&xpu, &[0]), on(&xpu, &[0]));
    let captured = xpu.capture(|| ten_launches(&kernels, &x, &y, &mut runs));
    let (graph, sums) = captured.unwrap();
    assert_eq!(values::<i32>(&runs), [0], "a capture runs nothing");

    for replay in 1..=3 {
        // Small integers, so that every sum is exact.
        let [new_x, new_y] = [(); 2].map(|()| Tensor::randint(99, 64, (Kind::Float, Device::Cpu)));
        x.copy_(&new_x);
        y.copy_(&new_y);
        // These would get the memory of the dropped tensors, if the graph had let go of it.
        let others = [(); 8].map(|()| on(&xpu, &[-1.0_f32; 64]));
        graph.replay().unwrap();

        let eager = ten_launches(&kernels, &x, &y, &mut eager_runs).unwrap();
        assert_eq!(values::<f32>(&sums), values::<f32>(&eager));
        let wanted = (new_x * 5.0_f64 + new_y * 6.0_f64).view([4, 16]);
        assert_eq!(
            values::<f32>(&sums),
            values::<f32>(&wanted.sum_dim_intlist(1, false, None))
        );
        assert_eq!(values::<i32>(&runs), [3 * replay]);
        for other in &others {
            assert_eq!(values::<f32>(other), [-1.0; 64]);
        }
    }
}

#[test]
fn a_kernel_with_local_memory_replays() {
    let xpu = xpu();
    let (kernels, mut x) = (plain(&xpu), on(&xpu, &[1, 2, 3, 4]));
    let (graph, ()) = xpu.capture(|| kernels.reverse(&mut x)).unwrap();
    for wanted in [[4, 3, 2, 1], [1, 2, 3, 4], [4, 3, 2, 1]] {
        graph.replay().unwrap();
        assert_eq!(values::<i32>(&x), wanted);
    }
}

/// The executor's kernels are host tasks. This one is a kernel to the SYCL runtime, as a GPU's are.
#[test]
fn a_kernel_of_the_runtime_replays_between_others() {
    let xpu = xpu();
    let kernels = described(&xpu);
    // SAFETY: that of twin.cpp.
    let write_one = unsafe {
        let library = Library::open(&xpu, foreign_twin(1)).unwrap();
        library.kernel("write_value(out: Out<i32, [1]>, queue)")
    };
    let (write_one, mut x) = (write_one.unwrap(), on(&xpu, &[0]));
    let captured = xpu.capture(|| {
        kernels.increment(&mut x, 100)?;
        write_one.launch(&[(&mut x).into()])?;
        kernels.increment(&mut x, 10)
    });
    let (graph, ()) = captured.unwrap();
    assert_eq!(values::<i32>(&x), [0]);
    for _ in 0..3 {
        graph.replay().unwrap();
        assert_eq!(values::<i32>(&x), [11]);
    }
}

#[test]
fn what_a_replay_would_not_repeat_is_refused_by_name() {
    let xpu = xpu();
    let (kernels, plain) = (described(&xpu), plain(&xpu));
    let (x, stream) = (on(&xpu, &[1.0_f32; 16]), xpu.current_stream().unwrap());
    let (empty, ()) = xpu.capture(|| Ok(())).unwrap();
    let event = stream.record().unwrap();
    let own = || x.shallow_clone();
    let cases: [(&str, &dyn Fn() -> Result<()>); 13] = [
        ("`aten::exp`", &|| Ok(x.f_exp().map(drop)?)),
        ("`aten::neg_`", &|| Ok(own().f_neg_().map(drop)?)),
        ("`aten::copy_`", &|| Ok(own().f_copy_(&x)?)),
        ("`aten::zeros_like`", &|| Ok(x.f_zeros_like().map(drop)?)),
        ("`aten::matmul`", &|| Ok(x.f_matmul(&x).map(drop)?)),
        ("`aten::item`", &|| Ok(x.f_double_value(&[0]).map(drop)?)),
        ("`synchronize`", &|| xpu.synchronize()),
        ("`synchronize`", &|| stream.synchronize()),
        ("`record`", &|| stream.record().map(drop)),
        ("`wait_event`", &|| stream.wait_event(&event)),
        ("`capture`", &|| xpu.capture(|| Ok(())).map(drop)),
        ("`replay`", &|| empty.replay()),
        // Its dispatcher waits.
        ("`axpy`", &|| plain.axpy(&x, None, &mut x.empty_like(), 2.0)),
    ];
    let mut count = on(&xpu, &[0]);
    for (name, case) in cases {
        let captured = xpu.capture(|| kernels.increment(&mut count, 1).and_then(|()| case()));
        assert_error(captured, &[name, "capture"]);
        assert!(!xpu.is_capturing().unwrap());
    }
    empty.replay().unwrap();
    assert_eq!(values::<f32>(&(&x + &x)), [2.0; 16]);
    assert_eq!(values::<i32>(&count), [0]);
}

#[test]
fn a_capture_in_which_a_launch_failed_or_that_panicked_leaves_nothing() {
    let xpu = xpu();
    let (kernels, plain) = (described(&xpu), plain(&xpu));
    let mut x = on(&xpu, &[0]);
    let ignoring = xpu.capture(|| Ok(plain.fill_and_throw(0, &mut x).is_err()));
    assert_error(ignoring, &["a launch in it failed: unsupported head size"]);
    let panicking = AssertUnwindSafe(|| {
        xpu.capture::<()>(|| {
            kernels.increment(&mut x, 1)?;
            panic!("on purpose")
        })
    });
    assert!(catch_unwind(panicking).is_err());
    kernels.increment(&mut x, 10).unwrap();
    assert_eq!(values::<i32>(&(x * 2)), [20]);
}

#[test]
fn other_threads_go_on_during_a_capture() {
    let xpu = xpu();
    let kernels = described(&xpu);
    let mut x = on(&xpu, &[0]);
    let elsewhere = || {
        let mut y = on(&xpu, &[1]);
        kernels.increment(&mut y, 1).unwrap();
        values::<i32>(&(y * 2))
    };
    let captured = xpu.capture(|| {
        kernels.increment(&mut x, 1)?;
        Ok(std::thread::scope(|s| s.spawn(elsewhere).join().unwrap()))
    });
    let (graph, found) = captured.unwrap();
    assert_eq!(found, [4]);
    std::thread::spawn(move || graph.replay().unwrap())
        .join()
        .unwrap();
    assert_eq!(values::<i32>(&x), [1]);
}

#[test]
fn a_replay_is_a_write_to_autograd_and_needs_the_captured_memory() {
    let xpu = xpu();
    let kernels = described(&xpu);
    let (a, mut sum) = (on(&xpu, &[1.0_f32; 16]), on(&xpu, &[0.0_f32; 16]));
    let (graph, ()) = xpu.capture(|| kernels.add(&a, &a, &mut sum)).unwrap();
    let loss = (a.copy().set_requires_grad(true) * &sum).sum(None);
    graph.replay().unwrap();
    let stale = loss.f_backward().unwrap_err().to_string();
    assert!(stale.contains("modified by an inplace"), "{stale}");

    let _ = sum.resize_([1 << 20]);
    assert_error(graph.replay(), &["other memory", "Capture the graph again"]);
}

#[test]
fn a_failure_during_a_replay_is_an_error() {
    let xpu = xpu();
    let kernels = plain(&xpu);
    alone(|| {
        let (graph, ()) = xpu.capture(|| kernels.throws_later()).unwrap();
        let wanted = match xpu.placement() {
            tch_xpu::Placement::Cpu => "too late",
            _ => "earlier work on an XPU stream failed",
        };
        let stream = xpu.current_stream().unwrap();
        for _ in 0..2 {
            assert_error(
                graph.replay().and_then(|()| stream.synchronize()),
                &[wanted],
            );
        }
        stream.synchronize().unwrap();
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_replay_is_in_stream_order_and_does_not_wait() {
    let xpu = Xpu::new(0).unwrap();
    let kernels = described(&xpu);
    alone(|| {
        let [a, mut b, mut sum] = [1.0_f32, 0.0, 0.0].map(|v| on(&xpu, &[v; 16]));
        let (graph, ()) = xpu.capture(|| kernels.add(&b, &b, &mut sum)).unwrap();
        let side = xpu.new_stream().unwrap();
        side.wait_stream(&xpu.current_stream().unwrap()).unwrap();
        let _guard = enter(&side);
        let stall = Stall::new(&kernels);
        kernels.add(&a, &a, &mut b).unwrap();
        graph.replay().unwrap();
        kernels.add(&sum, &a, &mut b).unwrap();
        graph.replay().unwrap();
        assert!(!side.record().unwrap().is_done().unwrap());
        drop(stall);
        assert_eq!(values::<f32>(&sum), [10.0; 16]);
    });
}

/// As under PyTorch's `XPUGraph`.
#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_launch_on_a_recording_queue_is_captured_and_records_no_stream() {
    let xpu = Xpu::new(0).unwrap();
    let (kernels, plain) = (described(&xpu), plain(&xpu));
    alone(|| {
        let [a, mut sum] = [1.0_f32, 0.0].map(|v| on(&xpu, &[v; 1024]));
        let address = a.data_ptr();
        let guard = enter(&xpu.new_stream().unwrap());
        plain.begin_recording().unwrap();
        assert!(xpu.is_capturing().unwrap());
        kernels.add(&a, &a, &mut sum).unwrap();
        drop(a);
        plain.end_recording().unwrap();
        drop(guard);

        // With a stream recorded, the allocator would hold it back for an event inside the graph.
        let mut a = xpu.empty([1024], Kind::Float).unwrap();
        assert_eq!(a.data_ptr(), address);
        assert_eq!(values::<f32>(&sum), [0.0; 1024]);
        a.copy_(&Tensor::from(3.0_f32));
        plain.replay_recording().unwrap();
        assert_eq!(values::<f32>(&sum), [6.0; 1024]);
    });
}
