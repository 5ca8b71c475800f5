//! What the compiler is told in each pass.

/// The instructions that kernels may use. The runtime refuses a processor without them.
pub const INSTRUCTIONS: &str = "-march=x86-64-v3";

/// For both passes, unless the user gives another level.
pub const OPTIMISATION: &str = "-O2";

/// For both passes, so that a debugger sees every variable. The last map wins, and this one keeps each
/// path as it is.
pub const DEBUG: [&str; 4] = ["-O0", "-g", "-fstandalone-debug", "-fdebug-prefix-map=/=/"];

/// What `objcopy` does to kernel code: see `kernel_code.hpp`. Linkers that know split stacks would
/// rewrite each function that calls the runtime.
pub const KERNEL_SECTIONS: &[&str] = &[
    "--remove-section=.group",
    "--remove-section=.note.GNU-*split-stack",
    "--rename-section=.text=tch_xpu_kernels",
    "--rename-section=.text.hot.=tch_xpu_kernels",
    "--rename-section=.text.unlikely.=tch_xpu_kernels",
];

/// Every image may own the threads and the signal handler of the process.
pub const LINK: [&str; 2] = ["-pthread", "-Wl,-z,nodelete"];

/// For the compiler proper, in both passes: what the driver's `-fsycl` would give it.
const SYCL: &[&str] = &["-sycl-std=2020", "-fsycl-unique-prefix=executor"];

const KERNEL_PASS: &[&str] = &[
    "-fsycl-is-device",
    "-fdeclare-spirv-builtins",
    "-aux-triple",
    "x86_64-unknown-linux-gnu",
    // One work-item at a time has no lockstep to preserve.
    "-fno-convergent-functions",
    // Each operation on halves rounds, as on a GPU.
    "-ffloat16-excess-precision=none",
    // A GPU does not trap on a division by zero, so x86's trap becomes an error of the launch.
    "-fsanitize=integer-divide-by-zero",
    // Or its records would name the builder's folders.
    "-fsanitize-undefined-strip-path-components=-1",
];

const KERNEL_CODE: &[&str] = &[
    INSTRUCTIONS,
    "-fvisibility=hidden",
    // Each function checks that the work-item's stack has room for it.
    "-fsplit-stack",
    // All code goes into sections called `.text`, which the build can then gather.
    "-fno-unique-section-names",
    // A function that ends without its `return` must not run on into the next.
    "-mllvm",
    "-trap-unreachable",
    // Views reinterpret a vector's elements in place.
    "-fno-strict-aliasing",
    // GPU code unrolls to keep data in registers. Here that would only bloat it.
    "-mllvm",
    "-pragma-unroll-threshold=400",
    "-Wno-pass-failed",
    // A source may declare a built-in that is defined already.
    "-Wno-ignored-attributes",
    "-Wno-psabi",
    "-Wno-sycl-strict",
    // Half of a work-item's stack.
    "-Wframe-larger-than=1048576",
    "-Werror=frame-larger-than",
];

const CHECKED: &str = "-DTCH_XPU_CHECKED";

const CHECKED_CODE: &[&str] = &[
    CHECKED,
    // The driver would want to link the sanitizer's runtime.
    "-Xclang",
    "-fsanitize=address,shift-exponent,float-cast-overflow,array-bounds,local-bounds,alignment",
    "-Xclang",
    "-fsanitize-recover=shift-exponent,float-cast-overflow,array-bounds,local-bounds,alignment",
    // A variable that nothing wrote is a NaN.
    "-ftrivial-auto-var-init=pattern",
    // For the source line of a fault.
    "-gline-tables-only",
    "-fno-omit-frame-pointer",
    "-fno-optimize-sibling-calls",
    // Each access stays as the author wrote it.
    "-fno-vectorize",
    "-fno-slp-vectorize",
];

/// Among the executor's headers, the list of those that some checks pass over.
pub const UNCHECKED: &str = "tch_xpu/executor/unchecked.txt";

const INSTRUMENTATION: &[&str] = &[
    // The accesses of two lines stay apart, or at least keep one of the lines.
    "-hoist-common-insts=false",
    "-sink-common-insts=false",
    "-simplifycfg-hoist-common=false",
    "-simplifycfg-sink-common=false",
    "-enable-tail-merge=false",
    "-pick-merged-source-locations",
    // These cut AddressSanitizer down to a call before every load and store, with no shadow.
    "-asan-instrumentation-with-call-threshold=0",
    "-asan-max-ins-per-bb=2000000000",
    "-asan-opt-same-temp=0",
    "-asan-stack=0",
    "-asan-globals=0",
    "-asan-constructor-kind=none",
];

/// Passes flags by the driver, which from 2026.2 would drop the first `-include`.
fn for_compiler(flags: &[&'static str]) -> Vec<&'static str> {
    flags.iter().flat_map(|flag| ["-Xclang", flag]).collect()
}

/// Ahead of the user's flags. Or the compiler assumes that every id fits in an `int`.
pub const LARGE_RANGES: &str = "-U__SYCL_ID_QUERIES_FIT_IN_INT__";

/// For every pass over a source.
pub const FRONT_END: [&str; 4] = [
    "-D__SYCL_ANY_DEVICE_HAS_ANY_ASPECT__=1",
    "-D__SYCL_DISABLE_PARALLEL_FOR_RANGE_ROUNDING__",
    "--system-header-prefix=tch_xpu/executor/",
    "--system-header-prefix=sycl/",
];

/// For the pass that shows the kernels' attributes, and feeds Intel's compiler for CPUs.
pub const SPIRV_PASS: [&str; 6] = [
    "-fsycl",
    "-fsycl-device-only",
    // The runtime passes a function object's bytes as they are.
    "-fno-sycl-dead-args-optimization",
    "-fno-strict-aliasing",
    "-fno-sycl-instrument-device-code",
    "-w",
];

/// For the kernel pass.
pub fn kernel_pass() -> Vec<&'static str> {
    let built_ins = for_compiler(&["-include", "tch_xpu/executor/builtins.hpp"]);
    let language = for_compiler(&[SYCL, KERNEL_PASS].concat());
    [&language, KERNEL_CODE, &built_ins].concat()
}

/// What checked mode adds to the kernel pass.
pub fn checked_kernel_pass() -> impl Iterator<Item = &'static str> {
    let options = INSTRUMENTATION.iter().flat_map(|flag| ["-mllvm", flag]);
    CHECKED_CODE.iter().copied().chain(options)
}

/// For the dispatcher pass.
pub fn dispatcher_pass() -> Vec<&'static str> {
    let language = for_compiler(&[SYCL, &["-fsycl-is-host"]].concat());
    [language, vec!["-Wno-psabi"]].concat()
}

/// For the sources of the runtime.
pub fn runtime(checked: bool) -> impl Iterator<Item = &'static str> {
    let flags = [
        "-std=c++20",
        "-O2",
        "-fp-model=precise",
        "-no-intel-lib",
        "-c",
    ]
    .into_iter();
    let flags = flags.chain(["-fvisibility=hidden", "-fno-omit-frame-pointer"]);
    flags.chain(checked.then_some(CHECKED))
}
