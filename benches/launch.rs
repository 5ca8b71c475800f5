//! `launch_overhead`: the time that a checked three-tensor launch adds to a direct call of the same
//! empty dispatcher, divided by the time of one bare SYCL submit. `launch_overhead_tuned` is the
//! same for a kernel whose variant has been chosen.

use std::ffi::{c_char, c_void};
use std::hint::black_box;
use std::mem::transmute;
use std::time::{Duration, Instant};

use tch_xpu::tch::Kind;
use tch_xpu::{Library, Xpu};
use tch_xpu_testing::bench::Run;
use tch_xpu_testing::{described, foreign_twin, not_tested};

type Pointer = *mut c_void;
type Nothing = unsafe extern "C" fn(Pointer, Pointer, Pointer, i32, i32, f32, Pointer) -> Status;
type SubmitEmpty = unsafe extern "C" fn(Pointer);
type Status = *const c_char;

/// Submits between two untimed waits, which keep the queue as short as a real program's.
const BATCH: u64 = 256;

fn main() -> tch_xpu::Result<()> {
    // SAFETY: no other thread reads the environment yet. Profiling would slow the baseline.
    unsafe { std::env::set_var("TCH_XPU_RIG_UNTIMED", "1") };
    if Xpu::count()? == 0 {
        not_tested("launch_overhead needs an XPU device: a GPU, or the rig of ./x bench");
        return Ok(());
    }
    let xpu = Xpu::new(0)?;
    println!("device: {xpu}");
    let described = described(&xpu);
    let library = described.library();
    let signature = library
        .manifest()
        .iter()
        .find(|kernel| kernel.name() == "nothing")
        .unwrap();
    // SAFETY: these are the signatures and types in described.cpp and twin.cpp.
    let (nothing, submit_empty) = unsafe {
        let nothing = library.kernel(&signature.to_string())?;
        // Built by icpx alone, so that it submits a real kernel on the rig too.
        let submit = Library::open(&xpu, foreign_twin(1))?.kernel("submit_empty(queue)")?;
        (
            transmute::<*const c_void, Nothing>(nothing.as_ptr()),
            transmute::<*const c_void, SubmitEmpty>(submit.as_ptr()),
        )
    };
    let (x, w) = (
        xpu.empty([8, 4096], Kind::Half)?,
        xpu.empty([4096], Kind::Half)?,
    );
    let mut y = x.empty_like();
    let pointers = [&x, &w, &y].map(|tensor| tensor.data_ptr());
    let stream = xpu.current_stream()?;
    let queue = stream.queue_ptr()?;

    let mut run = Run::start(env!("CARGO_TARGET_TMPDIR"));
    let mut group = run.criterion.benchmark_group("launch");
    group.bench_function("checked", |bencher| {
        bencher.iter(|| described.nothing(black_box(&x), &w, &mut y, 1e-6).unwrap());
    });
    described.nothing_tuned(&x, &w, &mut y, 1e-6)?;
    group.bench_function("tuned", |bencher| {
        bencher.iter(|| {
            described
                .nothing_tuned(black_box(&x), &w, &mut y, 1e-6)
                .unwrap()
        });
    });
    group.bench_function("direct", |bencher| {
        let [x, w, y] = pointers;
        // SAFETY: the dispatcher does nothing.
        bencher.iter(|| unsafe { black_box(nothing)(x, w, y, 8, 4096, 1e-6, queue) });
    });
    group.bench_function("submit", |bencher| {
        bencher.iter_custom(|count| {
            let mut total = Duration::ZERO;
            for done in (0..count).step_by(BATCH as usize) {
                let start = Instant::now();
                for _ in 0..BATCH.min(count - done) {
                    // SAFETY: the queue lives for ever.
                    unsafe { submit_empty(queue) };
                }
                total += start.elapsed();
                stream.synchronize().unwrap();
            }
            total
        });
    });
    group.finish();

    let cases = ["launch/checked", "launch/direct", "launch/submit"];
    run.ratio("launch_overhead", cases, |[checked, direct, submit]| {
        let added = checked - direct;
        println!(
            "a launch takes {checked:.0} ns and a direct call {direct:.0} ns, so it adds \
             {added:.0} ns; a bare SYCL submit takes {submit:.0} ns"
        );
        added / submit
    });
    let cases = ["launch/tuned", "launch/direct", "launch/submit"];
    run.ratio("launch_overhead_tuned", cases, |[tuned, direct, submit]| {
        (tuned - direct) / submit
    });
    Ok(())
}
