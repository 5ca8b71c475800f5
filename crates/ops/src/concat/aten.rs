//! `cat`, in which `stack` also ends.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::aten::{Order, Outcome, Table};

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["cat", "cat.out"], |call| {
        let tensors: Vec<Tensor> = call.arg("tensors")?;
        let order = order_of(&tensors);
        let tensors = tensors.into_iter().map(|x| order.enter(x));
        let tensors = tensors.collect::<Outcome<Vec<_>>>()?;
        order.leave(super::cat(&tensors, order.place(call.arg("dim")?)?)?)
    })
}

/// Channels-last if that is the memory format of every input, and else row-major.
fn order_of(tensors: &[Tensor]) -> Order {
    let rank = tensors.first().map_or(0, Tensor::dim);
    let is_it = |x: &Tensor| x.dim() == rank && is_channels_last(&x.size(), &x.stride());
    match matches!(rank, 4 | 5) && tensors.iter().all(is_it) {
        true => Order([0].into_iter().chain(2..rank).chain([1]).collect()),
        false => Order(Vec::new()),
    }
}

/// As `c10/core/MemoryFormat.h` judges an image or a volume, which may have gaps.
fn is_channels_last(sizes: &[i64], strides: &[i64]) -> bool {
    let past = |reach: i64, dim: usize| {
        (strides[dim] >= reach).then(|| strides[dim].saturating_mul(sizes[dim]))
    };
    let image = [1]
        .into_iter()
        .chain((2..sizes.len()).rev())
        .try_fold(0, past);
    // An image of one element could be either, and counts as row-major.
    let is_batched = |reach| reach != strides[1] && strides[0] >= reach;
    strides[1] != 0 && !sizes.contains(&0) && image.is_some_and(is_batched)
}
