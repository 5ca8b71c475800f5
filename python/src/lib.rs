//! `tch_xpu._runtime._native`: kernel libraries on the tensors of the torch that Python has loaded.
//!
//! It links libsycl and no libtorch. What it cannot find out itself, it asks of `host.py`.

mod direct;
mod host;
mod kernel;
mod library;
mod queue;
mod shortcut;
mod torch;

use pyo3::prelude::*;

/// `loader.py` and `tch-xpu wheel` search the file for this, to vet it without loading it.
const STAMP: &str = concat!(
    "tch-xpu-extension version=",
    env!("CARGO_PKG_VERSION"),
    " ",
    env!("SYCL_RUNTIME"),
    ";"
);

#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("STAMP", STAMP)?;
    module.add_function(wrap_pyfunction!(torch::attach, module)?)?;
    module.add_function(wrap_pyfunction!(torch::wait_for_launches, module)?)?;
    module.add_class::<library::Library>()?;
    module.add_class::<shortcut::Shortcut>()?;
    module.add_class::<kernel::Kernel>()
}
