//! The host's half of the indexing backbone.

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Arg, Kernel, Result};

use super::LIB;
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::plan::layout::Layout;
use crate::plan::shared::IndexPlan;
use crate::plan::{Code, Target};
use crate::sort::sorted_indices;
use crate::verdict::{Failure, Verdict};

/// The most bytes that `move_unit` in `units.hpp` takes.
const WIDEST_UNIT: i64 = 64;

/// One tensor of a launch.
#[derive(Clone)]
pub(super) struct Operand<'a> {
    tensor: Option<&'a Strided>,
    /// One for each dim of the launch.
    strides: Vec<i64>,
    /// What an index moves it by.
    indexed: i64,
}

impl<'a> Operand<'a> {
    pub fn absent(rank: usize) -> Self {
        Self {
            tensor: None,
            strides: vec![0; rank],
            indexed: 0,
        }
    }

    pub fn of(x: &'a Strided) -> Self {
        Self {
            tensor: Some(x),
            strides: x.strides.clone(),
            indexed: 0,
        }
    }

    fn bytes(&self) -> Option<&'a Tensor> {
        self.tensor.map(|x| &x.bytes)
    }

    /// An index gives the place along `dim`.
    pub fn indexed(mut self, dim: usize) -> Self {
        self.indexed = std::mem::take(&mut self.strides[dim]);
        self
    }
}

/// One work-item for each element of `sizes`.
pub(super) struct Launch<'a> {
    pub sizes: Vec<i64>,
    pub target: Operand<'a>,
    pub source: Operand<'a>,
    pub index: Operand<'a>,
    pub kind: Kind,
    pub index_kind: Kind,
    /// Every index is below this.
    pub size: i64,
    pub constant: Scalar,
    /// The dim along which the indices are sorted pairs.
    sorted: Option<usize>,
    /// In bytes.
    unit: i64,
}

impl<'a> Launch<'a> {
    /// With `target` alone.
    pub fn new(sizes: &[i64], target: Operand<'a>, kind: Kind) -> Self {
        Self {
            sizes: sizes.to_vec(),
            target,
            source: Operand::absent(sizes.len()),
            index: Operand::absent(sizes.len()),
            kind,
            index_kind: Kind::Int64,
            size: 0,
            constant: Scalar::Int(0),
            sorted: None,
            unit: kind.elt_size_in_bytes() as i64,
        }
    }

    pub fn with_source(self, source: Operand<'a>) -> Self {
        Self { source, ..self }
    }

    /// `index` has indices below `size`, and a stride for each dim of the launch.
    pub fn with_index(self, index: &'a Strided, size: i64) -> Self {
        Self {
            index: Operand::of(index),
            index_kind: index.kind,
            size,
            ..self
        }
    }

    /// Moves neighbours in the last dim as one unit, as far as they share an index and are aligned.
    pub fn widened(mut self) -> Self {
        let last = self.sizes.len() - 1;
        let is_dense = |x: &Operand<'_>| x.strides[last] == 1;
        if !is_dense(&self.target) || !is_dense(&self.source) || self.index.strides[last] != 0 {
            return self;
        }
        let mut starts = (self.sizes[last] * self.unit) | WIDEST_UNIT;
        for x in [&self.target, &self.source] {
            starts |= x.bytes().map_or(0, |bytes| bytes.data_ptr().addr() as i64);
            let strides = x.strides[..last].iter().chain([&x.indexed]);
            starts = strides.fold(starts, |all, stride| all | stride.wrapping_mul(self.unit));
        }
        let factor = ((1 << starts.trailing_zeros()) / self.unit).max(1);
        self.unit *= factor;
        self.sizes[last] /= factor;
        for x in [&mut self.target, &mut self.source] {
            x.indexed /= factor;
            x.strides[..last]
                .iter_mut()
                .for_each(|stride| *stride /= factor);
        }
        self
    }

    /// Runs `kernel` on `index`, sorted along `dim`. Its other dims are those of the launch, or 1.
    pub fn run_sorted(self, op: &str, kernel: &Kernel, index: &Strided, dim: usize) -> Result<()> {
        let (pairs, mut strides) = sorted_indices(op, index, dim, self.size)?;
        let shared = strides
            .iter_mut()
            .zip(&index.sizes)
            .filter(|(_, size)| **size == 1);
        shared.for_each(|(stride, _)| *stride = 0);
        let pairs = Strided::of(op, &pairs)?;
        let index = Operand {
            tensor: Some(&pairs),
            strides,
            indexed: 0,
        };
        let sorted = Some(dim);
        Launch {
            index,
            sorted,
            ..self
        }
        .run(kernel, false)
    }

    /// `is_fresh` says that this writes every element of the target.
    pub fn run(&self, kernel: &Kernel, is_fresh: bool) -> Result<()> {
        let position: Vec<i64> = (0..self.sizes.len())
            .map(|dim| (self.sorted == Some(dim)).into())
            .collect();
        let [target, source, index] = [&self.target, &self.source, &self.index];
        let strides = [
            &target.strides[..],
            &source.strides,
            &index.strides,
            &position,
        ];
        let walks = Layout::new(&self.sizes, strides).pieces();
        let out = target.tensor.expect("a launch has a target");
        let mut written = Target::new(out, is_fresh && walks.len() == 1);
        for walk in walks {
            let plan = IndexPlan {
                walk,
                constant: self.constant.into(),
                size: self.size,
                target_stride: target.indexed,
                source_stride: source.indexed,
                sorted_length: self.sorted.map_or(0, |dim| self.sizes[dim]),
                unit: self.unit as u32,
                kind: Code::of(self.kind),
                index_kind: Code::of(self.index_kind),
            };
            let [fresh, kept] = written.args();
            kernel.launch(&[
                fresh,
                kept,
                source.bytes().into(),
                index.bytes().into(),
                Arg::from(&plan),
            ])?;
        }
        Ok(())
    }
}

/// Refuses an index outside `0..size`. It waits for the stream, since the answer is on the device,
/// and tch reads results by ways that would never look for an error that was left there.
pub(super) fn check_range(op: &str, index: &Strided, dim: usize, size: i64) -> Verdict<()> {
    if index.numel() == 0 {
        return Ok(());
    }
    if size == 0 {
        let count = index.numel();
        let message = format!("wanted no index for dim {dim}, whose size is 0, found {count}");
        return Err(Failure::out_of_range(op, message));
    }
    let xpu = index.xpu()?;
    let (worst, out) = Strided::empty(op, &xpu, &[], Kind::Int64)?;
    let target = Operand {
        tensor: Some(&out),
        ..Operand::absent(index.sizes.len())
    };
    // An expanded dim has nothing new.
    let dims = index.sizes.iter().zip(&index.strides);
    let sizes: Vec<i64> = dims
        .map(|(&size, &s)| if s == 0 { 1 } else { size })
        .collect();
    let launch = Launch::new(&sizes, target, Kind::Int64).with_index(index, size);
    launch.run(&LIB.on(&xpu)?.check_indices, false)?;
    match worst.f_to(Device::Cpu)?.f_int64_value(&[])? {
        0 => Ok(()),
        found => {
            let last = size - 1;
            let message = format!(
                "index out of range: wanted one from 0 to {last} for dim {dim}, found {found}"
            );
            Err(Failure::out_of_range(op, message))
        }
    }
}

/// A contiguous copy of `x`, bit for bit.
pub(super) fn copy_of(op: &str, x: &Strided, shape: &[i64]) -> Result<(Tensor, Strided)> {
    let xpu = x.xpu()?;
    let (result, out) = Strided::empty(op, &xpu, shape, x.kind)?;
    let (mut to, mut from) = (out.clone(), x.clone());
    if x.is_contiguous() {
        for flat in [&mut to, &mut from] {
            (flat.sizes, flat.strides) = (vec![x.numel()], vec![1]);
        }
    }
    let launch = Launch::new(&to.sizes, Operand::of(&to), x.kind).with_source(Operand::of(&from));
    launch.widened().run(&LIB.on(&xpu)?.move_indexed, true)?;
    Ok((result, out))
}

/// `input`, or a copy of it if writing `out` could change it.
pub(super) fn apart(op: &str, input: Strided, out: &Strided) -> Result<Strided> {
    match input.meets(out) {
        true => Ok(copy_of(op, &input, &input.sizes)?.1),
        false => Ok(input),
    }
}
