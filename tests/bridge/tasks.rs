//! Streams and events under async tasks.

use std::ffi::c_void;
use std::pin::pin;
use std::task::{Context, Waker};

use futures_lite::future::{block_on, poll_once, yield_now, zip};
use tch_xpu::{Error, Result, Stream, Xpu};

use crate::support::{Described, Stall, alone, assert_error, described, on, values, xpu};

/// The thread's stream, and the queue that a launch is given.
fn place(kernels: &Described) -> Result<(Stream, *mut c_void)> {
    let mut queue = std::ptr::null_mut();
    kernels.report_queue(&raw mut queue as u64)?;
    Ok((kernels.library().xpu().current_stream()?, queue))
}

#[test]
fn interleaved_tasks_on_one_thread_each_launch_on_their_own_stream() {
    let xpu = xpu();
    let (kernels, main) = (described(&xpu), xpu.current_stream().unwrap());
    let [a, b] = [(); 2].map(|()| xpu.new_stream().unwrap());
    let launches = std::cell::RefCell::new(Vec::new());
    let task = async |name: char| {
        for _ in 0..3 {
            launches.borrow_mut().push((name, place(&kernels)?));
            yield_now().await;
        }
        Ok::<_, Error>(())
    };
    let ((first, second), third) = block_on(zip(
        zip(a.attach(task('a')), b.attach(task('b'))),
        task('m'),
    ));
    first.and(second).and(third).unwrap();

    let round = [('a', &a), ('b', &b), ('m', &main)];
    let round = round.map(|(name, stream)| (name, (stream.clone(), stream.queue_ptr().unwrap())));
    assert_eq!(launches.into_inner(), [&round[..]; 3].concat());
    assert_eq!(xpu.current_stream().unwrap(), main);
}

#[test]
fn a_task_keeps_its_stream_on_another_thread() {
    let xpu = xpu();
    let (kernels, side) = (described(&xpu), xpu.new_stream().unwrap());
    let mut task = pin!(side.attach(async {
        yield_now().await;
        side.record()?.await?;
        place(&kernels).map(|it| it.0)
    }));
    assert!(block_on(poll_once(&mut task)).is_none());
    assert_ne!(xpu.current_stream().unwrap(), side);
    let found = std::thread::scope(|scope| scope.spawn(|| block_on(task)).join());
    assert_eq!(found.unwrap().unwrap(), side);
}

#[test]
fn a_launch_can_name_its_stream() {
    let xpu = xpu();
    let (kernels, side) = (described(&xpu), xpu.new_stream().unwrap());
    let (before, mut queue) = (place(&kernels).unwrap(), std::ptr::null_mut());
    kernels
        .report_queue_on(&side, &raw mut queue as u64)
        .unwrap();
    assert_eq!(queue, side.queue_ptr().unwrap());
    assert_eq!(place(&kernels).unwrap(), before);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_stream_of_another_device_is_refused() {
    let (xpu, stream) = (
        Xpu::new(0).unwrap(),
        Xpu::cpu().unwrap().new_stream().unwrap(),
    );
    let mut x = on(&xpu, &[1]);
    assert_error(
        described(&xpu).increment_on(&stream, &mut x, 1),
        &["a stream of xpu:0", "a stream of cpu"],
    );
    assert_error(
        tch_xpu::XpuTensor::record_stream(&x, &stream),
        &["on cpu", "on xpu:0"],
    );
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn an_awaited_event_lets_other_tasks_run_and_wakes_its_own() {
    let xpu = Xpu::new(0).unwrap();
    let kernels = described(&xpu);
    alone(|| {
        let (stream, mut x) = (xpu.current_stream().unwrap(), on(&xpu, &[1]));
        let stall = Stall::new(&kernels);
        kernels.increment(&mut x, 1).unwrap();
        let [mut event, mut abandoned] = [(); 2].map(|()| stream.record().unwrap());
        // The waker that counts is the last one.
        for event in [&mut event, &mut abandoned] {
            assert!(
                pin!(event)
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
        }
        drop(abandoned);
        // Only the second task ends the stall, and only a wake has the first polled after that.
        block_on(zip(&mut event, async { drop(stall) })).0.unwrap();
        assert!(event.is_done().unwrap());
        assert_eq!(values::<i32>(&x), [2]);

        // The process exits while one is watched.
        std::mem::forget(Stall::for_ms(&kernels, 200));
        let last = Box::leak(Box::new(stream.record().unwrap()));
        assert!(block_on(poll_once(last)).is_none());
    });
}
