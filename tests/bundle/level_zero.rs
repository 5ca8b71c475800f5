//! What a GPU's driver is asked. The SYCL runtime, its two Level Zero adapters and the loader are
//! real. The driver is `level_zero_driver.c`, which compiles and runs nothing.

use std::ffi::c_void;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tch_xpu::host::{Host, TensorFlags, TensorInfo, Value, launch};
use tch_xpu_abi::signature::{DType, Param};
use tch_xpu_abi::syclbin::{Module, Syclbin};
use tch_xpu_build::toolchain::{Ocloc, SyclRuntime};

use super::*;

/// Level Zero's option for a division and a square root that round correctly.
const EXACT: &str = "-ze-fp32-correctly-rounded-divide-sqrt";

/// Runs the calling test again on the mock's GPUs, once with each of `settings`.
fn on_mock(settings: &[&[(&str, &str)]]) {
    let source = test_file("kernels/level_zero_queue.cpp");
    let queues = support::build(
        "queue",
        Kernels::new("queue").file(source).targets(["spirv"]),
    );
    let folder = tempfile::tempdir().unwrap();
    let driver = folder.path().join("libdriver.so");
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o"]).arg(&driver);
    support::succeed(gcc.arg(test_file("level_zero_driver.c")));
    for setting in settings {
        let mut child = support::child();
        (child.env("ZE_ENABLE_ALT_DRIVERS", &driver))
            .env("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
            .env("MOCK_FOLDER", folder.path())
            .env("MOCK_QUEUES", &queues)
            .env_remove("TCH_XPU_CHECK")
            .envs(setting.iter().copied());
        let (report, _) = support::succeed(&mut child);
        assert!(report.contains("1 passed"), "{report}");
    }
}

fn mock_file(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("MOCK_FOLDER").unwrap()).join(name)
}

/// What the driver has been asked since the last time.
fn calls() -> Vec<String> {
    let text = fs::read_to_string(mock_file("calls")).unwrap();
    fs::write(mock_file("calls"), "").unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

struct Gpu {
    xpu: Xpu,
    queue: usize,
}

impl Gpu {
    fn new(index: u8) -> Self {
        static QUEUES: LazyLock<libloading::Library> = LazyLock::new(|| {
            // SAFETY: it is `level_zero_queue.cpp`.
            unsafe { libloading::Library::new(std::env::var_os("MOCK_QUEUES").unwrap()) }.unwrap()
        });
        // SAFETY: that is the function's type, and its queue lives for ever.
        unsafe {
            let make = QUEUES.get::<extern "C" fn(i32) -> *mut c_void>(b"gpu_queue");
            let queue = make.unwrap()(index.into()) as usize;
            let xpu = Xpu::from_queue(index, queue).unwrap();
            Self { xpu, queue }
        }
    }

    fn load<S: Stored>(&self, bytes: &[u8]) -> Bundle<S> {
        // SAFETY: the compiler wrote it.
        unsafe { Bundle::from_bytes(&self.xpu, "a.syclbin", bytes) }.unwrap()
    }

    /// Launches with a 3 by 8 tensor at 0x1000, and then the scalars.
    fn launch(&self, kernel: &Kernel, scalars: &[Value]) {
        let tensor = Value::Tensor(TensorInfo {
            address: 0x1000,
            sizes: &[3, 8],
            strides: &[],
            dtype: Ok(DType::I32),
            placement: self.xpu.placement(),
            flags: TensorFlags::empty(),
        });
        let values = [&[tensor], scalars].concat();
        launch(self, kernel.signature(), values.into_iter(), |_| Ok(kernel)).unwrap();
    }
}

// SAFETY: the queue is the device's, and the mock reads no memory.
unsafe impl<'a> Host<'a> for Gpu {
    type Argument = Value<'a>;
    type Tensor = std::convert::Infallible;
    type Error = tch_xpu::Error;

    fn describe(
        &self,
        _: &Param,
        value: Value<'a>,
        _: bool,
    ) -> tch_xpu::Result<(Value<'a>, Option<Self::Tensor>)> {
        Ok((value, None))
    }

    fn exchange_device(&self, device: i32) -> tch_xpu::Result<i32> {
        Ok(device)
    }

    fn current_queue(&self, _: i32) -> tch_xpu::Result<usize> {
        Ok(self.queue)
    }

    fn bump_version(&self, tensor: &Self::Tensor) -> tch_xpu::Result<()> {
        match *tensor {}
    }

    fn record_stream(&self, tensor: &Self::Tensor, _: i32, _: usize) -> tch_xpu::Result<()> {
        match *tensor {}
    }
}

#[test]
fn kernels_of_both_origins_reach_each_gpu_through_each_adapter() {
    let side = |own, other| {
        bare(&format!(
            "EXTERNAL int {other}_fn(int); EXTERNAL int {own}_fn(int v) {{ return v; }}
             KERNEL void {own}(int* out, int unused, short v) {{ *out = {other}_fn(v); }}"
        ))
    };
    if !support::is_child() {
        const V2: &str = "UR_LOADER_USE_LEVEL_ZERO_V2";
        return on_mock(&[&[(V2, "0")], &[(V2, "1")]]);
    }
    // The run-time compiler of 2026 drops no unused parameter.
    let is_2026 = SyclRuntime::find().unwrap().file.version.major >= 9;
    let kept_by_jit = if is_2026 { " 00000009" } else { "" };
    let bytes = syclbin(&side("file", "text"), State::Object);
    for index in [1, 0] {
        let gpu = Gpu::new(index);
        let file: Bundle<Object> = gpu.load(&bytes);
        let text = Bundle::source(&gpu.xpu, side("text", "file"));
        let text = text.compile().unwrap();
        for linked in [file.link([&text]), text.link([&file])].map(Result::unwrap) {
            calls();
            for name in ["file", "text"] {
                assert_eq!(linked.backend(name), Some(Backend::LevelZero));
                let signature =
                    "(out: Out<i32, [r, c]>, unused: i32, v: i16) over [r, c] by [1, 4]";
                let kernel = kernel(&linked, &format!("{name}{signature}")).unwrap();
                for _ in 0..2 {
                    gpu.launch(&kernel, &[Value::Int(9), Value::Int(-2)]);
                }
                let unused = if name == "text" { kept_by_jit } else { "" };
                let launch = format!(
                    "gpu{index}: launch __sycl_kernel_{name} of gpu{index}, indirect 7, \
                     2x3x1 groups of 4x1x1: 0000000000001000{unused} fffe"
                );
                let lookup = format!("gpu{index}: kernel __sycl_kernel_{name}");
                assert_eq!(calls(), [lookup, launch.clone(), launch]);
            }
        }
    }
}

#[test]
fn options_stay_whole_in_a_link_and_a_refusal_has_the_log() {
    if !support::is_child() {
        return on_mock(&[&[]]);
    }
    let gpu = Gpu::new(0);
    let source = |text: &str| Bundle::source(&gpu.xpu, bare(text));
    let callee = source("EXTERNAL float g(float v) { return 1 / v; }");
    let caller = source("EXTERNAL float g(float); KERNEL void f(float* x) { *x = g(*x); }");
    let caller = caller.option("-XsdoubleGRF").option("-ffast-math");
    let fast = callee.clone().option("-ffast-math");
    for (callee, options) in [
        (callee, &[EXACT, "-doubleGRF"][..]),
        (fast, &["-doubleGRF"]),
    ] {
        let [caller, callee] = [&caller, &callee].map(|source| source.compile().unwrap());
        caller.link([&callee]).unwrap();
        // Each of the two modules has them twice.
        let wanted = [&["gpu0:", "2", "spirv"], &options.repeat(4)[..]].concat();
        assert_eq!(Vec::from_iter(calls().concat().split_whitespace()), wanted);
    }

    let refused = source(SQUARE).option("-Xsrefuse").build();
    assert_error(refused, &["zeModuleCreate", "0x70000004", "driver's log"]);
    let lacking =
        r#"extern "C" EXTERNAL int __missing(); KERNEL void f(int* x) { *x = __missing(); }"#;
    assert_error(source(lacking).build(), &["unresolved: __missing"]);
}

#[test]
fn the_gpu_compiler_takes_what_the_driver_gets_of_esimd_source() {
    let Some(ocloc) = Ocloc::find().unwrap() else {
        return support::not_tested("there is no ocloc to build machine code");
    };
    if !support::is_child() {
        return on_mock(&[&[]]);
    }
    let (gpu, text) = (Gpu::new(0), include_str!("kernels/esimd.cpp"));
    let bundle = Bundle::source(&gpu.xpu, text).build().unwrap();
    assert_eq!(bundle.backend("axpy"), Some(Backend::LevelZero));
    let options = &format!("-vc-codegen -disable-finalizer-msg {EXACT}");
    let asked = [options, EXACT].map(|options| format!("gpu0: 1 spirv {options}"));
    assert_eq!(calls(), asked);
    let mut compile = Command::new(ocloc.path);
    compile.current_dir(mock_file(""));
    compile.args(["-spirv_input", "-file", "0.0", "-device", "lnl-m"]);
    support::succeed(compile.args(["-options", options, "-o", "esimd.bin"]));
    let code = fs::read(mock_file("esimd.bin")).unwrap();
    assert!(String::from_utf8_lossy(&code).contains(".text.__sycl_kernel_axpy"));
}

#[test]
fn a_gpu_divides_exactly_unless_an_option_asks_for_fast_math() {
    let Some(ocloc) = Ocloc::find().unwrap() else {
        return support::not_tested("there is no ocloc to build machine code");
    };
    if !support::is_child() {
        return on_mock(&[&[]]);
    }
    let run = |arguments: &str, last: &str| {
        let mut command = Command::new(&ocloc.path);
        command.current_dir(mock_file(""));
        support::succeed(command.args(arguments.split(' ')).arg(last));
    };
    let gpu = Gpu::new(0);
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    for (built, (is_fast, with_icpx)) in cases.into_iter().enumerate() {
        // Each is another program, and so reaches the driver.
        let text = format!("KERNEL void f(float* x) {{ x[{built}] = x[8] / x[9]; }}");
        let mut source = Bundle::source(&gpu.xpu, bare(&text));
        source = if is_fast {
            source.option("-ffast-math")
        } else {
            source
        };
        source = if with_icpx {
            source.with_icpx()
        } else {
            source
        };
        source.build().unwrap();
        let asked = calls().concat();
        let options = asked.strip_prefix("gpu0: 1 spirv").unwrap();
        run(
            &format!("compile -spirv_input -file {built}.0 -device bmg -o a.bin -options"),
            options,
        );
        run("disasm -file a.bin -dump", "dump");
        let listing = fs::read_to_string(mock_file("dump/.text.__sycl_kernel_f.asm")).unwrap();
        // `math.inv` approximates, and `math.invm` starts the sequence that rounds correctly.
        assert_eq!(
            listing.contains("math.invm "),
            !is_fast,
            "{asked}: {listing}"
        );
    }
}

#[test]
fn a_gpu_gets_its_own_machine_code_or_else_spirv_and_then_the_cached_code() {
    if Ocloc::find().unwrap().is_none() {
        return support::not_tested("there is no ocloc to build machine code");
    }
    if !support::is_child() {
        let cache = tempfile::tempdir().unwrap();
        let file = cache.path().join("a.syclbin");
        let bytes = syclbin_for(&bare(SQUARE), State::Executable, "bmg,lnl-m");
        fs::write(&file, bytes).unwrap();
        let [cache, file] = [cache.path(), &file].map(|path| path.to_str().unwrap());
        let with = |case| {
            [
                ("TCH_XPU_CACHE", cache),
                ("MOCK_BINARIES", "1"),
                ("FILE", file),
                case,
            ]
        };
        let cases = [("CASE", "own"), ("MOCK_OLD", "1"), ("CASE", "cached")].map(with);
        return on_mock(&cases.each_ref().map(|case| &case[..]));
    }
    let bytes = fs::read(std::env::var_os("FILE").unwrap()).unwrap();
    let mut file = Syclbin::parse(&bytes).unwrap();
    let unit = file.units().unwrap().remove(0);
    let spirv = unit.spirv.unwrap();
    let from_spirv = format!("gpu0: 1 spirv {EXACT}");
    let (asked, last_input) = match std::env::var("CASE").as_deref() {
        Ok("own") => {
            let mut images = unit.machine_code.into_iter();
            let own = images.find(|image| image.gmdid.target() == "lnl-m");
            (vec!["gpu0: 1 native"], own.unwrap().bytes)
        }
        Ok(_) => {
            for module in &mut file.modules {
                *module = Module::of_spirv(module.properties.clone(), spirv.clone());
            }
            (vec!["gpu0: 1 native"], spirv)
        }
        Err(_) => (vec!["gpu0: 1 native", &from_spirv], spirv),
    };
    let bundle: Bundle<Executable> = Gpu::new(0).load(&file.to_bytes());
    assert_eq!(calls(), asked);
    assert_eq!(bundle.was_cached(), asked.len() == 1);
    let last = mock_file(&format!("{}.0", asked.len() - 1));
    assert!(fs::read(last).unwrap() == last_input);
}
