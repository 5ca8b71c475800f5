//! Gives each kernel's machine code the register mode of its `grf_size` property.
//!
//! The compiler puts the kernels of each mode into a module of their own. For SPIR-V the SYCL runtime
//! then tells the driver that mode. Ahead of time nothing tells ocloc, and an ESIMD kernel would get the
//! library's in silence. So the compiler is given a stand-in for ocloc, which does.

use std::path::PathBuf;

use super::Build;
use crate::error::Result;
use crate::kernels::Grf;

/// The folder of the stand-in, if a source that was compiled may use the property.
pub(super) fn ocloc_folder(build: &Build) -> Result<Option<PathBuf>> {
    let is_header = |path: &PathBuf| path.ends_with("grf_size_properties.hpp");
    if build.targets.gpus.is_empty() || !build.runner.log().read.iter().any(is_header) {
        return Ok(None);
    }
    let modes = [
        ("SMALL", Grf::Small),
        ("LARGE", Grf::Large),
        ("AUTO", Grf::Auto),
    ];
    let defines = modes.map(|(name, mode)| format!("#define {name} {:?}\n", mode.driver_options()));
    let source = build.file(
        "ocloc.cpp",
        (defines.concat() + include_str!("registers.cpp")).as_bytes(),
    )?;
    let step = build.driver("compiling the passer of register modes".into());
    let step = step
        .args(["-std=c++20", "-O1", "-static-intel"])
        .input("", &source);
    let program = build.run(step.output("-o", &build.runner.env.host.program("ocloc")))?;
    Ok(Some(program.path.with_file_name("")))
}
