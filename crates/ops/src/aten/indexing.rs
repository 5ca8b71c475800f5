//! The operators that take an index or a mask.

use tch_xpu::tch::Tensor;
use tch_xpu::{Error, Result};
use tch_xpu_aten::{Call, Scalar, Stop};

use super::table::{Outcome, Table, decline_unless, scalar};

pub(super) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["index_select", "index_select.out"], |call| {
        indexed(call, crate::index_select)
    })?;
    table.add_forms(&["gather", "gather.out"], |call| {
        let sparse_grad = call.arg("sparse_grad")?;
        indexed(call, |x, dim, index| {
            crate::gather(x, dim, index, sparse_grad)
        })
    })?;
    table.add_forms(
        &["scatter.src", "scatter_.src", "scatter.src_out"],
        |call| {
            let source = call.arg("src")?;
            indexed(call, |x, dim, index| crate::scatter(x, dim, index, &source))
        },
    )?;
    table.add_forms(
        &["scatter.value", "scatter_.value", "scatter.value_out"],
        |call| {
            let value = scalar(call.arg("value")?);
            indexed(call, |x, dim, index| {
                crate::scatter_value(x, dim, index, value)
            })
        },
    )?;
    table.add_forms(
        &["scatter_add", "scatter_add_", "scatter_add.out"],
        |call| {
            let source = call.arg("src")?;
            indexed(call, |x, dim, index| {
                crate::scatter_add(x, dim, index, &source)
            })
        },
    )?;
    table.add_forms(&["index_add", "index_add_", "index_add.out"], |call| {
        decline_unless(call.arg::<Scalar>("alpha")? == Scalar::Int(1))?;
        let source = call.arg("source")?;
        indexed(call, |x, dim, index| {
            crate::index_add(x, dim, index, &source)
        })
    })?;
    table.add_forms(&["masked_fill.Scalar", "masked_fill_.Scalar"], |call| {
        let value = scalar(call.arg("value")?);
        Ok(crate::masked_fill(
            &call.arg("self")?,
            &call.arg("mask")?,
            value,
        )?)
    })
}

/// Calls `function` on `self`, `dim` and `index`. An index out of range is not declined, since
/// PyTorch's kernel would end the process with a device assert.
fn indexed<T>(
    call: &Call<'_>,
    function: impl FnOnce(&Tensor, i64, &Tensor) -> Result<T>,
) -> Outcome<T> {
    match function(&call.arg("self")?, call.arg("dim")?, &call.arg("index")?) {
        Err(Error::Invalid { message, .. }) if message.starts_with("index out of range") => {
            Err(Stop::Fail(message).into())
        }
        result => Ok(result?),
    }
}
