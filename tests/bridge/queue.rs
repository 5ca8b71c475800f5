//! Launches share PyTorch's queue and allocator. Each test has a process to itself, since it stalls
//! a stream or counts on which block the allocator hands out next.

use std::ffi::c_void;

use tch_xpu::tch::Kind;
use tch_xpu::{Library, Xpu};

use crate::support::{
    Described, Stall, alone, assert_error, child, described, enter, foreign_twin, is_busy,
    is_child, on, plain, succeed, values,
};

fn xpu() -> Xpu {
    Xpu::new(0).unwrap()
}

fn queue_of_a_launch(kernels: &Described) -> *mut c_void {
    let mut queue = std::ptr::null_mut();
    kernels.report_queue(&raw mut queue as u64).unwrap();
    queue
}

/// Asks libc10_xpu itself, not through the function that the shim uses.
#[cfg(unix)]
fn queue_of_c10() -> *mut c_void {
    /// `c10::xpu::XPUStream`, which is trivially copyable.
    #[repr(C)]
    struct XpuStream([u64; 2]);
    // SAFETY: these are `c10::xpu::getCurrentXPUStream(DeviceIndex)` and `XPUStream::queue()`.
    unsafe {
        let c10 = libloading::os::unix::Library::this();
        let current =
            c10.get::<extern "C" fn(i8) -> XpuStream>(b"_ZN3c103xpu19getCurrentXPUStreamEa");
        let queue =
            c10.get::<extern "C" fn(&XpuStream) -> *mut c_void>(b"_ZNK3c103xpu9XPUStream5queueEv");
        queue.unwrap()(&current.unwrap()(0))
    }
}

#[test]
#[cfg(unix)]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn the_dispatcher_gets_the_current_queue_of_its_thread() {
    let xpu = xpu();
    let kernels = described(&xpu);
    let agreed = || {
        assert_eq!(queue_of_a_launch(&kernels), queue_of_c10());
        queue_of_c10() as usize
    };
    let default = agreed();
    let side = xpu.new_stream().unwrap();
    {
        let _guard = enter(&side);
        let guarded = agreed();
        assert_ne!(guarded, default);
        assert_eq!(guarded, side.queue_ptr().unwrap() as usize);

        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!(agreed(), default, "a guard is its thread's alone");
                let _guard = enter(&xpu.new_stream().unwrap());
                assert!(![default, guarded].contains(&agreed()));
            });
        });
        assert_eq!(agreed(), guarded);
    }
    assert_eq!(agreed(), default);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_launch_returns_while_the_queue_is_stalled() {
    let xpu = xpu();
    let kernels = described(&xpu);
    alone(|| {
        let (a, mut sum) = (
            on(&xpu, &[1.5_f32; 16]),
            xpu.zeros([16], Kind::Float).unwrap(),
        );
        let stall = Stall::new(&kernels);
        kernels.add(&a, &a, &mut sum).unwrap();
        assert!(is_busy(&xpu));
        drop(stall);
        assert_eq!(values::<f32>(&sum), [3.0; 16]);
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn torch_reads_a_result_in_stream_order() {
    let xpu = xpu();
    let kernels = described(&xpu);
    alone(|| {
        let mut x = on(&xpu, &[1, 2]);
        kernels.increment(&mut x, 1).unwrap();
        let _stall = Stall::for_ms(&kernels, 300);
        kernels.increment(&mut x, 10).unwrap();
        assert_eq!(values::<i32>(&(x * 2)), [24, 26]);
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_tensor_dropped_during_a_launch_on_a_side_stream_is_not_reused() {
    let xpu = xpu();
    let kernels = described(&xpu);
    alone(|| {
        let [a, b, mut sum, mut unread] = [1.0_f32, 2.0, 0.0, 0.0].map(|v| on(&xpu, &[v; 1024]));
        let addresses = [a.data_ptr(), unread.data_ptr()];
        let side = xpu.new_stream().unwrap();
        side.wait_stream(&xpu.current_stream().unwrap()).unwrap();

        let guard = enter(&side);
        let stall = Stall::new(&kernels);
        kernels.add(&a, &b, &mut sum).unwrap();
        kernels.add(&b, &b, &mut unread).unwrap();
        drop((guard, a, unread));

        let newcomers = [(); 4].map(|()| on(&xpu, &[100.0_f32; 1024]));
        drop(stall);
        side.synchronize().unwrap();
        assert_eq!(values::<f32>(&sum), [3.0; 1024]);
        for newcomer in &newcomers {
            assert_eq!(values::<f32>(newcomer), [100.0; 1024]);
            assert!(!addresses.contains(&newcomer.data_ptr()));
        }
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_stream_waits_for_an_event() {
    let xpu = xpu();
    let kernels = described(&xpu);
    alone(|| {
        let mut x = on(&xpu, &[1]);
        let (main, side) = (xpu.current_stream().unwrap(), xpu.new_stream().unwrap());
        side.wait_stream(&main).unwrap();
        let guard = enter(&side);
        kernels.increment(&mut x, 1).unwrap();
        let start = side.record_timed().unwrap();
        let _stall = Stall::for_ms(&kernels, 300);
        kernels.increment(&mut x, 10).unwrap();
        let end = side.record_timed().unwrap();
        drop(guard);

        main.wait_event(&end).unwrap();
        assert_eq!(values::<i32>(&x), [12]);
        assert!(end.is_done().unwrap());
        // A sleep's length is a lower bound, however loaded the machine is.
        assert!(start.elapsed_until(&end).unwrap().as_millis() >= 250);
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn exit_with_work_in_flight_is_clean() {
    let xpu = xpu();
    let (kernels, plain) = (described(&xpu), plain(&xpu));
    // SAFETY: that of twin.cpp.
    let foreign = unsafe {
        Library::open(&xpu, foreign_twin(1))
            .unwrap()
            .kernel("submit_empty(queue)")
            .unwrap()
    };
    if is_child() {
        let (a, mut sum) = (on(&xpu, &[1.0_f32; 4096]), on(&xpu, &[0.0_f32; 4096]));
        let _guard = enter(&xpu.new_stream().unwrap());
        kernels.add(&a, &a, &mut sum).unwrap();
        std::mem::forget(Stall::for_ms(&kernels, 500));
        (0..1000).for_each(|_| kernels.add(&a, &a, &mut sum).unwrap());
        // This one's first launch brings in the runtime's compiler.
        foreign.launch(&[]).unwrap();
        plain.announce().unwrap();
        if std::env::var_os("CALL_EXIT").is_some() {
            std::process::exit(0);
        }
        return;
    }
    for command in [&mut child(), child().env("CALL_EXIT", "1")] {
        let (stdout, stderr) = succeed(command);
        assert!(stdout.contains("the queue got here"), "{stdout}");
        assert_eq!(stderr, "");
    }
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn an_asynchronous_failure_is_an_error_of_the_next_synchronize() {
    let xpu = xpu();
    let kernels = plain(&xpu);
    alone(|| {
        let stream = xpu.current_stream().unwrap();
        kernels.throws_later().unwrap();
        assert_error(
            stream.synchronize(),
            &["earlier work on an XPU stream failed"],
        );
        stream.synchronize().unwrap();
        assert_eq!(values::<i32>(&on(&xpu, &[5])), [5]);
    });
}
