//! The operators that take an index or a mask. Their in-place forms write `self` directly.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;
use tch_xpu_aten::Call;

use super::along::Along;
use super::update::{Combine, Update};
use crate::aten::{Outcome, Table, scalar};

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["index_select", "index_select.out"], |call| {
        Ok(along(call)?.select()?)
    })?;
    table.add_forms(&["gather", "gather.out"], |call| Ok(along(call)?.gather()?))?;

    let names = ["scatter.src", "scatter_.src", "scatter.src_out"];
    add_update(table, names, "src", |source| {
        Update::Elements(Combine::Replace, source)
    })?;
    let names = ["scatter_add", "scatter_add_", "scatter_add.out"];
    add_update(table, names, "src", |source| {
        Update::Elements(Combine::Add, source)
    })?;
    let names = ["index_add", "index_add_", "index_add.out"];
    add_update(table, names, "source", |source| {
        Update::Slices(Combine::Add, source)
    })?;

    table.add_forms(&["scatter.value", "scatter.value_out"], |call| {
        Ok(along(call)?.updated(Update::Number(scalar(call.arg("value")?)))?)
    })?;
    table.add("scatter_.value", |call| {
        Ok(along(call)?.update(Update::Number(scalar(call.arg("value")?)))?)
    })?;

    table.add("masked_fill.Scalar", |call| {
        let (mask, value) = (call.arg("mask")?, scalar(call.arg("value")?));
        Ok(super::masked_fill(&call.arg("self")?, &mask, value)?)
    })?;
    table.add("masked_fill_.Scalar", |call| {
        let (mask, value) = (call.arg("mask")?, scalar(call.arg("value")?));
        Ok(super::masked_fill_(&mut call.arg("self")?, &mask, value)?)
    })
}

fn along<'a>(call: &'a Call<'_>) -> Outcome<Along<'a>> {
    let (x, dim, index) = (call.arg("self")?, call.arg("dim")?, call.arg("index")?);
    Ok(Along::new(call.operator(), &x, dim, &index)?)
}

/// The argument `name`, times the `alpha` of `index_add`. As in PyTorch, both that number and the
/// product have the source's kind.
fn scaled(call: &Call<'_>, name: &str) -> Outcome<Tensor> {
    let source: Tensor = call.arg(name)?;
    if !call.has("alpha") {
        return Ok(source);
    }
    match scalar(call.arg("alpha")?).checked(call.operator(), source.f_kind()?)? {
        alpha if alpha.to_f64() == 1.0 => Ok(source),
        #[cfg(feature = "elementwise")]
        alpha => Ok(crate::elementwise::operators::mul_scalar(&source, alpha)?),
        #[cfg(not(feature = "elementwise"))]
        _ => crate::aten::decline(),
    }
}

/// Adds the forms of an operator whose update is made of the argument `source`.
fn add_update(
    table: &mut Table,
    [new, in_place, out]: [&str; 3],
    source: &'static str,
    update: fn(&Tensor) -> Update<'_>,
) -> Result<()> {
    table.add_forms(&[new, out], move |call| {
        Ok(along(call)?.updated(update(&scaled(call, source)?))?)
    })?;
    table.add(in_place, move |call| {
        Ok(along(call)?.update(update(&scaled(call, source)?))?)
    })
}
