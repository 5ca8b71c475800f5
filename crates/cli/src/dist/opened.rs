//! What libraries open while they run, which no `DT_NEEDED` tells.

pub const RUNTIME: &str = "libsycl.so.[0-9]";
pub const CPU_DRIVER: &str = "libintelocl.so";
pub const OPENCL_LOADER: &str = "libOpenCL.so.1";

/// For each library, by how its name begins, patterns of the files that it opens if they are there.
const OPENED: &[(&str, &[&str])] = &[
    (
        "libsycl.so.",
        &[
            // Device libraries, which are linked to SPIR-V at its first use.
            "libsycl-*.spv",
            // These are opened by the Unified Runtime's loader, which from 2026 is part of libsycl.
            "libur_adapter_*.so.0",
            "libze_loader.so.1",
            OPENCL_LOADER,
            // The CPU device, on whose queue the executor runs. conda gives it a folder.
            CPU_DRIVER,
            "intel-ocl-cpu/libintelocl.so",
        ],
    ),
    ("libumf.so.", &["libtbbmalloc.so.2"]),
    ("libze_loader.so.", &["libze_*_layer.so.1"]),
    (
        CPU_DRIVER,
        &[
            "cl.cfg",
            "clbltfn*.rtl",
            "cllibrary*",
            "libocl_svml_*.so",
            "libonnxruntime.1.12.*.so",
            "libtbbmalloc.so.2",
        ],
    ),
    (
        "libtbb.so.",
        &["libtbbmalloc.so.2", "libtbbbind_2_5.so.3", "libtcm.so.1"],
    ),
    ("libtorch_cpu.so", &["libtorch_xpu.so"]),
    // MKL chooses its layers, and its code for the processor.
    (
        "libmkl_rt.so",
        &[
            "libmkl_core.so.?",
            "libmkl_*lp64.so.?",
            "libmkl_*_thread.so.?",
            "libmkl_sequential.so.?",
            "libiomp5.so",
        ],
    ),
    (
        "libmkl_core.so",
        &[
            "libmkl_def.so.?",
            "libmkl_mc3.so.?",
            "libmkl_avx*.so.?",
            "libmkl_vml_*.so.?",
        ],
    ),
];

pub fn by(library: &str) -> impl Iterator<Item = &'static str> {
    let rows = OPENED.iter().filter(|(head, _)| library.starts_with(head));
    rows.flat_map(|(_, patterns)| patterns.iter().copied())
}
