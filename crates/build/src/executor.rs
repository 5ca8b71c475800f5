//! How sources become the objects of the cpu and checked images.

use tch_xpu_abi::library::ImageKind;

use crate::error::Result;
use crate::jobs::parallel;
use crate::pipeline::{Build, Objects};

/// Compiles the sources to SPIR-V for the SYCL CPU device, which runs plain SYCL.
pub(crate) fn objects(build: &Build, kind: ImageKind) -> Result<Objects> {
    let mut files = parallel(&build.sources, |source| {
        build.run(
            build
                .compile(source, kind)?
                .args(["-fsycl", "-c"])
                .output("-o", "kernel.o"),
        )
    })?;
    let link = build
        .device_link(kind)
        .inputs(&files)
        .output("-o", "device.o");
    files.push(build.run(link)?);
    Ok(Objects {
        files,
        link_flags: Vec::new(),
    })
}
