//! How `tch-xpu profile` finds the GPU's code of the kernels that it has counted.

use std::path::{Path, PathBuf};

/// The variable that names the folder of a run.
pub const VARIABLE: &str = "TCH_XPU_PROFILE";

/// Among the [copies](crate::fault::Image::copies) of an object that was compiled under `profile`, the
/// name of a library of the same kernels for the GPU.
pub const MACHINE_CODE: &str = "<machine code>";

/// Where, in the folder of a run, a host leaves the library that holds this checked image.
pub fn library_of(folder: &Path, image: &[u8]) -> PathBuf {
    folder.join(format!("{}-{:08x}", image.len(), crc32fast::hash(image)))
}
