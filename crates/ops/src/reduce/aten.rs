//! Reductions. `sum`, `mean`, `var` and `std` have more overloads, which end in these.

use tch_xpu::Result;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_aten::{self as aten, Call};

use crate::aten::{Outcome, Table, decline_unless, scalar};
use crate::operand::scalar::Scalar;

type AnyDims = Option<Vec<i64>>;
type Spread = fn(&Tensor, AnyDims, Scalar, bool) -> Result<Tensor>;

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["sum.dim_IntList", "sum.IntList_out"], |call| {
        let (x, dims, keepdim) = over::<AnyDims>(call)?;
        Ok(super::sum_dim_intlist(&x, dims, keepdim, dtype(call)?)?)
    })?;
    table.add_forms(&["mean.dim", "mean.out"], |call| {
        let (x, dims, keepdim) = over::<AnyDims>(call)?;
        Ok(super::mean_dim(&x, dims, keepdim, dtype(call)?)?)
    })?;
    table.add("prod", |call| {
        Ok(super::prod(&call.arg("self")?, dtype(call)?)?)
    })?;
    table.add_forms(&["prod.dim_int", "prod.int_out"], |call| {
        let (x, dim, keepdim) = over::<i64>(call)?;
        Ok(super::prod_dim_int(&x, dim, keepdim, dtype(call)?)?)
    })?;
    let spreads: [(_, Spread); 2] = [
        (
            ["var.correction", "var.correction_out"],
            super::var_correction,
        ),
        (
            ["std.correction", "std.correction_out"],
            super::std_correction,
        ),
    ];
    for (names, function) in spreads {
        table.add_forms(&names, move |call| {
            let (x, dims, keepdim) = over(call)?;
            let correction: Option<aten::Scalar> = call.arg("correction")?;
            let correction = correction.map_or(Scalar::Int(1), scalar);
            Ok(function(&x, dims, correction, keepdim)?)
        })?;
    }

    table.add_forms(&["max", "max.unary_out"], |call| {
        Ok(super::max(&call.arg("self")?)?)
    })?;
    table.add_forms(&["min", "min.unary_out"], |call| {
        Ok(super::min(&call.arg("self")?)?)
    })?;
    table.add_forms(&["any", "any.all_out"], |call| {
        Ok(super::any(&call.arg("self")?)?)
    })?;
    table.add_forms(&["all", "all.all_out"], |call| {
        Ok(super::all(&call.arg("self")?)?)
    })?;

    along::<Vec<i64>>(table, ["amax", "amax.out"], super::amax)?;
    along::<Vec<i64>>(table, ["amin", "amin.out"], super::amin)?;
    along::<Option<i64>>(table, ["argmax", "argmax.out"], super::argmax)?;
    along::<Option<i64>>(table, ["argmin", "argmin.out"], super::argmin)?;
    along(table, ["any.dim", "any.out"], super::any_dim)?;
    along(table, ["all.dim", "all.out"], super::all_dim)?;
    along::<AnyDims>(table, ["any.dims", "any.dims_out"], super::any_dims)?;
    along::<AnyDims>(table, ["all.dims", "all.dims_out"], super::all_dims)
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
    let x: Tensor = call.arg("self")?;
    // PyTorch keeps the dims to reduce as the bits of one word, and refuses more.
    decline_unless(x.dim() <= 64)?;
    Ok((x, call.arg("dim")?, call.arg("keepdim")?))
}

fn dtype(call: &Call<'_>) -> Outcome<Option<Kind>> {
    Ok(call.arg("dtype")?)
}
