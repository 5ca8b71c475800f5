//! Reductions. `sum`, `mean`, `var` and `std` have more overloads, which end in these.

use tch_xpu::Result;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_aten::{self as aten, Call};

use super::table::{Outcome, Table, scalar};
use crate::Scalar;

pub(super) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["sum.dim_IntList", "sum.IntList_out"], |call| {
        let (x, dims, keepdim) = over::<Option<Vec<i64>>>(call)?;
        Ok(crate::sum_dim_intlist(
            &x,
            dims.as_deref(),
            keepdim,
            dtype(call)?,
        )?)
    })?;
    table.add_forms(&["mean.dim", "mean.out"], |call| {
        let (x, dims, keepdim) = over::<Option<Vec<i64>>>(call)?;
        Ok(crate::mean_dim(&x, dims.as_deref(), keepdim, dtype(call)?)?)
    })?;
    table.add("prod", |call| {
        Ok(crate::prod(&call.arg("self")?, dtype(call)?)?)
    })?;
    table.add_forms(&["prod.dim_int", "prod.int_out"], |call| {
        let (x, dim, keepdim) = over::<i64>(call)?;
        Ok(crate::prod_dim_int(&x, dim, keepdim, dtype(call)?)?)
    })?;
    table.add_forms(&["var.correction", "var.correction_out"], |call| {
        let (x, dims, keepdim) = over::<Option<Vec<i64>>>(call)?;
        Ok(crate::var_correction(
            &x,
            dims.as_deref(),
            correction(call)?,
            keepdim,
        )?)
    })?;
    table.add_forms(&["std.correction", "std.correction_out"], |call| {
        let (x, dims, keepdim) = over::<Option<Vec<i64>>>(call)?;
        Ok(crate::std_correction(
            &x,
            dims.as_deref(),
            correction(call)?,
            keepdim,
        )?)
    })?;

    table.add_forms(&["max", "max.unary_out"], |call| {
        Ok(crate::max(&call.arg("self")?)?)
    })?;
    table.add_forms(&["min", "min.unary_out"], |call| {
        Ok(crate::min(&call.arg("self")?)?)
    })?;
    table.add_forms(&["any", "any.all_out"], |call| {
        Ok(crate::any(&call.arg("self")?)?)
    })?;
    table.add_forms(&["all", "all.all_out"], |call| {
        Ok(crate::all(&call.arg("self")?)?)
    })?;

    along::<Vec<i64>>(table, ["amax", "amax.out"], |x, dims, keep| {
        crate::amax(x, dims, keep)
    })?;
    along::<Vec<i64>>(table, ["amin", "amin.out"], |x, dims, keep| {
        crate::amin(x, dims, keep)
    })?;
    along::<Option<i64>>(table, ["argmax", "argmax.out"], crate::argmax)?;
    along::<Option<i64>>(table, ["argmin", "argmin.out"], crate::argmin)?;
    along(table, ["any.dim", "any.out"], crate::any_dim)?;
    along(table, ["all.dim", "all.out"], crate::all_dim)?;
    along::<Option<Vec<i64>>>(table, ["any.dims", "any.dims_out"], |x, dims, keep| {
        crate::any_dims(x, dims.as_deref(), keep)
    })?;
    along::<Option<Vec<i64>>>(table, ["all.dims", "all.dims_out"], |x, dims, keep| {
        crate::all_dims(x, dims.as_deref(), keep)
    })
}

/// Adds an operator whose arguments are `self`, `dim` and `keepdim`.
fn along<Dim: aten::Argument + 'static>(
    table: &mut Table,
    names: [&str; 2],
    function: fn(&Tensor, Dim, bool) -> Result<Tensor>,
) -> Result<()> {
    table.add_forms(&names, move |call| {
        let (x, dim, keepdim) = over(call)?;
        Ok(function(&x, dim, keepdim)?)
    })
}

fn over<Dim: aten::Argument>(call: &Call<'_>) -> Outcome<(Tensor, Dim, bool)> {
    Ok((call.arg("self")?, call.arg("dim")?, call.arg("keepdim")?))
}

fn dtype(call: &Call<'_>) -> Outcome<Option<Kind>> {
    Ok(call.arg("dtype")?)
}

fn correction(call: &Call<'_>) -> Outcome<Scalar> {
    let correction: Option<aten::Scalar> = call.arg("correction")?;
    Ok(correction.map_or(Scalar::Int(1), scalar))
}
