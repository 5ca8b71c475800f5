//! Many launches: right results, flat memory, and no allocation by the bridge.

use tch_xpu::XpuKind;
use tch_xpu::tch::Kind;

use crate::support::{alone, described, enter, on, values, xpu};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap {
    //! Replaces `malloc`, so it sees Rust's and C++'s allocations alike.

    use std::cell::Cell;
    use std::ffi::c_void;

    thread_local! {
        pub static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    }

    macro_rules! count {
        ($($name:ident = $glibc:ident($($arg:ident: $ty:ty),*);)*) => {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $ty),*) -> *mut c_void {
                unsafe extern "C" {
                    fn $glibc($($arg: $ty),*) -> *mut c_void;
                }
                ALLOCATIONS.set(ALLOCATIONS.get() + 1);
                // SAFETY: this is glibc's own name for the function that was called.
                unsafe { $glibc($($arg),*) }
            }
        )*};
    }

    count! {
        malloc = __libc_malloc(size: usize);
        calloc = __libc_calloc(count: usize, size: usize);
        realloc = __libc_realloc(old: *mut c_void, size: usize);
    }

    pub fn resident_bytes() -> u64 {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * 4096
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn eight_threads_launch_ten_thousand_times_each_in_flat_memory() {
    let xpu = xpu();
    let kernels = described(&xpu);
    let run = |launches: i32| {
        std::thread::scope(|scope| {
            for thread in 1..=8 {
                let (xpu, kernels) = (&xpu, &kernels);
                scope.spawn(move || {
                    // Half of the threads share the default stream.
                    let _guard = (thread % 2 == 0).then(|| enter(&xpu.new_stream().unwrap()));
                    let mut x = on(xpu, &[0; 64]);
                    for launch in 1..=launches {
                        kernels.increment(&mut x, thread).unwrap();
                        // Reading also keeps the queue, which does take memory, short.
                        if launch % 250 == 0 {
                            assert_eq!(values::<i32>(&x), [launch * thread; 64]);
                        }
                    }
                });
            }
        });
        heap::resident_bytes()
    };
    alone(|| {
        let (warm, after) = (run(2_000), run(10_000));
        // 80,000 launches that kept 100 bytes each would exceed this.
        assert!(
            after < warm + 8_000_000,
            "grew from {warm} to {after} bytes"
        );
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_launch_allocates_nothing() {
    let xpu = xpu();
    let kernels = described(&xpu);
    alone(|| {
        let [x, mut y] = [(); 2].map(|()| xpu.empty([4, 64], Kind::Half).unwrap());
        let w = xpu.empty([64], Kind::Half).unwrap();
        let allocations = |work: &mut dyn FnMut()| {
            work();
            let before = heap::ALLOCATIONS.get();
            (0..100).for_each(|_| work());
            heap::ALLOCATIONS.get() - before
        };
        assert!(
            allocations(&mut || drop(x.shallow_clone())) >= 100,
            "C++'s `new` is counted"
        );
        let mut launch = || kernels.nothing(&x, &w, &mut y, 1e-6).unwrap();
        for stream in [xpu.current_stream(), xpu.new_stream()] {
            let _guard = enter(&stream.unwrap());
            let ours = allocations(&mut launch);
            // From libsycl 9, asking for the executor's errors may reach PyTorch's handler, which needs
            // an active exception: an object and its message.
            let shares_errors = tch_xpu::host::runtime().unwrap().version.major >= 9;
            let asks = shares_errors && xpu.kind() == XpuKind::CpuExecutor;
            assert_eq!(ours, if asks { 200 } else { 0 });
        }
    });
}
