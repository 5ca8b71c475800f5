//! The device under test, and the kernels of `tests/kernels` built for it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use tch_xpu::tch::{Device, Tensor};
use tch_xpu::{Stream, StreamGuard, Xpu, XpuKind, XpuTensor};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::Compiler;

use crate::process::succeed;

tch_xpu::kernels! {
    pub unsafe library Described {
        fn add(a: In<f32, [..n]>, b: In<f32, [..n]>, sum: Out<f32, [..n]>, n: i32, queue)
            where n % 16 == 0;
        fn row_sums(queue, x: In<f32, [rows, cols]>, y: Out<f32, [rows]>, rows: i64, cols: i64);
        fn increment(x: InOut<i32, [n], align = 4>, n: i32, by: i32, queue);
        fn nothing(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,
                   rows: i32, cols: i32, eps: f32, queue);
        fn nothing_tuned(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,
                         rows: i32, cols: i32, eps: f32, group: i32 = tune(8, 16, 32), queue);
        fn report_queue(address: u64, queue);
        fn stall(flag: u64, ms: u32, queue);
    }

    pub unsafe library Plain {
        fn axpy(queue, in: In<f32, [n]>, bias: Option<In<f32, [n]>>, out: Out<f32, [n]>, n: i32,
                factor: f32);
        fn echo(a: i8, b: f32, c: u8, d: f64, e: i16, f: f32, g: u16, h: f64, i: i32, j: f32,
                k: u32, l: f64, m: i64, n: f32, queue, o: u64, p: f64, q: bool, r: f32, s: f16,
                t: f64, u: bf16, v: i8, w: f32, out: Out<f64, [23]>);
        fn echo_narrow(a: i8, b: f16, c: bf16, d: bool, out: Out<f64, [4]>, queue);
        #[rust_name = "fill_and_throw"]
        fn throws(what: i32, out: Out<i32, [n]>, n: i32, queue);
        fn throws_later(queue);
        fn throws_beside_another_queue(queue);
        fn announce(queue);
        fn histogram(x: In<i32, [n]>, counts: Zeroed<i32, [bins]>, n: i32, bins: i32, queue) -> status;
        fn reverse(x: InOut<i32, [4]>, queue);
        fn begin_recording(queue);
        fn end_recording(queue);
        fn replay_recording(queue);
    }
}

/// The device under test: a GPU or the rig if libtorch has one, else the CPU executor.
pub fn xpu() -> Xpu {
    Xpu::auto().unwrap()
}

pub fn described(xpu: &Xpu) -> Described {
    // SAFETY: the declarations above are those of this source.
    unsafe { Described::open(xpu, library("described")) }.unwrap()
}

pub fn plain(xpu: &Xpu) -> Plain {
    // SAFETY: as in `described`.
    unsafe { Plain::open(xpu, library("plain")) }.unwrap()
}

pub fn source(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.unwrap().join(format!("tests/kernels/{name}.cpp"))
}

/// `tests/kernels/{name}.cpp`, built for the CPU executor, and for the GPU if there is one.
pub fn library(name: &str) -> PathBuf {
    build(
        name,
        Kernels::new(name).file(source(name)).targets(targets()),
    )
}

pub fn targets() -> &'static [&'static str] {
    if Xpu::new(0).is_ok_and(|xpu| xpu.kind() == XpuKind::Gpu) {
        &["spirv", "cpu"]
    } else {
        &["cpu"]
    }
}

/// Builds once in a process, to a file called after `name`.
pub fn build(name: &str, kernels: &Kernels) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let path = built.entry(name.to_owned()).or_insert_with(|| {
        let path = scratch(&libloading::library_filename(name).to_string_lossy());
        kernels
            .build_to(&path)
            .unwrap_or_else(|error| panic!("{error}"));
        path
    });
    path.clone()
}

/// `tests/kernels/twin.cpp` as icpx alone builds it. Its kernels go through the SYCL runtime on
/// every device, where those of the CPU executor are host tasks.
pub fn foreign_twin(value: i32) -> PathBuf {
    let (icpx, source) = (Compiler::find().unwrap().path, source("twin"));
    let mut inputs = DefaultHasher::new();
    (&icpx, std::fs::read(&source).unwrap(), value).hash(&mut inputs);
    let path = scratch(&format!("libforeign-{:016x}.so", inputs.finish()));
    if !path.exists() {
        let output = tempfile::NamedTempFile::new_in(scratch("")).unwrap();
        let mut command = Command::new(icpx);
        command.args([
            "-fsycl",
            "-O2",
            "-shared",
            "-fPIC",
            &format!("-DVALUE={value}"),
            "-o",
        ]);
        succeed(command.arg(output.path()).arg(source));
        // Another test may have been quicker, and have loaded its file by now.
        assert!(output.persist_noclobber(&path).is_ok() || path.exists());
    }
    path
}

/// A path in a folder that outlasts the run. It is beside the running program, since cargo gives
/// no library a `CARGO_TARGET_TMPDIR`.
pub fn scratch(name: &str) -> PathBuf {
    let folder = std::env::current_exe().unwrap().with_file_name("scratch");
    std::fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

/// Makes `stream` current until the result is dropped.
pub fn enter(stream: &Stream) -> StreamGuard {
    // SAFETY: the tests that call this have no `.await`, and drop their guards in reverse order.
    unsafe { stream.guard() }.unwrap()
}

/// Whether the thread's current stream has work that is not done.
pub fn is_busy(xpu: &Xpu) -> bool {
    let end = xpu.current_stream().unwrap().record().unwrap();
    !end.is_done().unwrap()
}

pub fn on(xpu: &Xpu, values: &[impl tch_xpu::tch::kind::Element]) -> Tensor {
    Tensor::from_slice(values).to_xpu(xpu).unwrap()
}

pub fn values<T: tch_xpu::tch::kind::Element + Copy>(tensor: &Tensor) -> Vec<T> {
    tensor.to(Device::Cpu).flatten(0, -1).try_into().unwrap()
}

/// Asserts that `result` is an error whose message has each of `parts`.
#[track_caller]
pub fn assert_error<T: std::fmt::Debug>(result: tch_xpu::Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "wanted {part:?} in: {message}");
    }
}

/// Holds up the current stream of an XPU device until dropped, or for 30 s if a test is stuck.
pub struct Stall(&'static AtomicBool);

impl Stall {
    pub fn new(kernels: &Described) -> Self {
        Self::for_ms(kernels, 30_000)
    }

    pub fn for_ms(kernels: &Described, ms: u32) -> Self {
        let flag: &AtomicBool = Box::leak(Box::default());
        kernels.stall(flag.as_ptr() as u64, ms).unwrap();
        Self(flag)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
