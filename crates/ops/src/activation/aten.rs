//! Softmax along the last dim and GELU, of tensors whose rows lie evenly apart.

use tch_xpu::tch::Tensor;
use tch_xpu::{Error, Result};
use tch_xpu_aten::Call;

use crate::aten::{Outcome, Table, decline, decline_unless};

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["_softmax", "_softmax.out"], |call| {
        let (x, dim): (Tensor, i64) = (call.arg("self")?, call.arg("dim")?);
        let is_last = x.dim() > 0 && (dim == -1 || dim == x.dim() as i64 - 1);
        decline_unless(is_last && !call.arg::<bool>("half_to_float")?)?;
        apply(call, super::softmax)
    })?;
    table.add_forms(&["gelu", "gelu_", "gelu.out"], |call| {
        match call.arg::<String>("approximate")?.as_str() {
            "none" => apply(call, super::gelu),
            "tanh" => apply(call, super::gelu_tanh),
            _ => decline(),
        }
    })
}

fn apply(call: &Call<'_>, function: fn(&Tensor) -> Result<Tensor>) -> Outcome<Tensor> {
    match function(&call.arg("self")?) {
        // These leave strides, sizes and alignment to the checks of their one launch.
        Err(Error::Argument(_)) => decline(),
        result => Ok(result?),
    }
}
