//! tch panics when asked for sizes or strides that a tensor does not have.

use tch_xpu::tch::Tensor;
use tch_xpu::{Error, Result};

/// Refuses a tensor that does not have them.
pub(crate) fn require_strided(op: &str, tensor: &Tensor) -> Result<()> {
    let found = if !tensor.defined() {
        "an undefined one"
    } else if tensor.f_as_strided([0], [1], None).is_err() {
        "a sparse, nested or opaque one"
    } else {
        return Ok(());
    };
    let message = format!("wanted a strided tensor, found {found}");
    Err(Error::invalid(op, message))
}
