//! `topk`, and the overloads in which every `sort` and `argsort` ends.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;
use tch_xpu_aten::Call;

use crate::aten::{Order, Outcome, Table, deliver};
use crate::operand::shapes::memory_order;

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    add(table, ["sort.stable", "sort.values_stable"], |call| {
        let x: Tensor = call.arg("self")?;
        let order = Order(memory_order(&x.size(), &[x.stride()]));
        let (x, dim) = (order.enter(x)?, order.place(call.arg("dim")?)?);
        let (values, indices) = super::sort(&x, dim, call.arg("descending")?)?;
        Ok((order.leave(values)?, order.leave(indices)?))
    })?;
    add(table, ["topk", "topk.values"], |call| {
        let (x, k, dim) = (call.arg("self")?, call.arg("k")?, call.arg("dim")?);
        Ok(super::topk(
            &x,
            k,
            dim,
            call.arg("largest")?,
            call.arg("sorted")?,
        )?)
    })
}

fn add(
    table: &mut Table,
    [returning, writing]: [&str; 2],
    function: fn(&Call<'_>) -> Outcome<(Tensor, Tensor)>,
) -> Result<()> {
    table.add(returning, function)?;
    table.add(writing, move |call| {
        let (values, indices) = function(call)?;
        deliver(call, [("values", values), ("indices", indices)])
    })
}
