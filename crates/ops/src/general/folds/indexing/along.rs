//! A tensor with an index along one of its dims: torch's rules for their shapes, and what is done
//! with them.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Kernel, Result};

use super::LIB;
use super::launch::{Launch, Operand, check_range, copy_of};
use crate::general::folds::with_a_dim;
use crate::general::shared::{Scalar, Strided, wrap_dim};

/// A 0-d tensor has one dim here.
pub(super) struct Along<'a> {
    op: &'a str,
    pub x: Strided,
    /// The shape that the tensor came with.
    pub shape: Vec<i64>,
    pub dim: usize,
    pub index: Strided,
}

impl<'a> Along<'a> {
    pub fn new(op: &'a str, x: &Tensor, dim: i64, index: &Tensor) -> Result<Self> {
        let (x, index) = (Strided::differentiable(op, x)?, Strided::of(op, index)?);
        index.require_on(op, &x.xpu)?;
        if ![Kind::Int64, Kind::Int].contains(&index.kind) {
            let message = format!("wanted an index of Int64 or Int, found {:?}", index.kind);
            return Err(Error::invalid(op, message));
        }
        Ok(Self {
            op,
            dim: wrap_dim(op, dim, x.sizes.len())?,
            shape: x.sizes.clone(),
            x: with_a_dim(x),
            index: with_a_dim(index),
        })
    }

    pub fn kernel(&self, name: &str) -> Result<&'static Kernel> {
        LIB.kernel(&self.x.xpu, name)
    }

    fn size(&self) -> i64 {
        self.x.sizes[self.dim]
    }

    fn refuse<T>(&self, message: String) -> Result<T> {
        Err(Error::invalid(self.op, message))
    }

    /// Takes the index as a list, whose entries each name a whole slice. Gives those slices' sizes.
    pub fn take_as_list(&mut self) -> Result<Vec<i64>> {
        let (&[length], &[stride]) = (&self.index.sizes[..], &self.index.strides[..]) else {
            let sizes = &self.index.sizes;
            return self.refuse(format!("wanted an index of one dim, found sizes {sizes:?}"));
        };
        let rank = self.x.sizes.len();
        let mut slices = self.x.sizes.clone();
        (self.index.sizes, self.index.strides) = (vec![1; rank], vec![0; rank]);
        (self.index.sizes[self.dim], self.index.strides[self.dim]) = (length, stride);
        slices[self.dim] = length;
        Ok(slices)
    }

    /// Checks that an index with one entry for each element lies within the tensor, but for `dim`.
    pub fn require_within(&self) -> Result<()> {
        self.require_in("the tensor", &self.x, Some(self.dim))
    }

    fn require_in(&self, name: &str, other: &Strided, but: Option<usize>) -> Result<()> {
        let (sizes, limits) = (&self.index.sizes, &other.sizes);
        let fits = |dim: usize| Some(dim) == but || sizes[dim] <= limits[dim];
        if self.index.numel() == 0 || (sizes.len() == limits.len() && (0..sizes.len()).all(fits)) {
            return Ok(());
        }
        let but = but.map_or(String::new(), |dim| format!(" but in dim {dim}"));
        self.refuse(format!(
            "wanted an index with as many dims as {name}, and no larger than its {limits:?}{but}, \
             found sizes {sizes:?}"
        ))
    }

    /// The elements that the index names, as a tensor of `shape`.
    pub fn gather(&self, shape: &[i64]) -> Result<Tensor> {
        let Self {
            op, x, dim, index, ..
        } = self;
        check_range(op, index, *dim, self.size())?;
        let (result, out) = Strided::empty(op, &x.xpu, shape, x.kind)?;
        let out = with_a_dim(out);
        if out.numel() != 0 {
            let launch = Launch::new(&out.sizes, Operand::of(&out), x.kind)
                .with_source(Operand::of(x).indexed(*dim))
                .with_index(index, self.size());
            launch.widened().run(self.kernel("move_indexed")?, true)?;
        }
        Ok(result)
    }

    /// A copy of the tensor with `value` at the places that the index names.
    pub fn fill(&self, value: Scalar) -> Result<Tensor> {
        self.require_within()?;
        self.written(&self.index.sizes, |mut launch| {
            launch.constant = value;
            launch.run(self.kernel("move_indexed")?, false)
        })
    }

    /// A copy of the tensor into which `kernel` has put one element of `source` for each index.
    pub fn scatter(&self, kernel: &Kernel, source: &Tensor) -> Result<Tensor> {
        let source = self.source(kernel, source)?;
        self.require_within()?;
        self.require_in("the source", &source, None)?;
        self.put(kernel, &source, &self.index.sizes)
    }

    /// The same with one slice of `source` for each index.
    pub fn scatter_slices(mut self, kernel: &Kernel, source: &Tensor) -> Result<Tensor> {
        let (source, slices) = (self.source(kernel, source)?, self.take_as_list()?);
        if source.sizes != slices {
            let found = &source.sizes;
            return self.refuse(format!(
                "wanted a source of sizes {slices:?}, found {found:?}"
            ));
        }
        self.put(kernel, &source, &slices)
    }

    fn source(&self, kernel: &Kernel, source: &Tensor) -> Result<Strided> {
        let source = Strided::differentiable(self.op, source)?;
        self.x.require_on(self.op, kernel.xpu())?;
        source.require_on(self.op, &self.x.xpu)?;
        let (wanted, found) = (self.x.kind, source.kind);
        if wanted != found {
            return self.refuse(format!("wanted a source of {wanted:?}, found {found:?}"));
        }
        Ok(with_a_dim(source))
    }

    fn put(&self, kernel: &Kernel, source: &Strided, sizes: &[i64]) -> Result<Tensor> {
        self.written(sizes, |launch| {
            let launch = launch.with_source(Operand::of(source).indexed(self.dim));
            launch.run_sorted(self.op, kernel, &self.index, self.dim)
        })
    }

    /// Copies the tensor, and has `write` finish a launch over `sizes` that changes the copy.
    fn written(
        &self,
        sizes: &[i64],
        write: impl FnOnce(Launch<'_>) -> Result<()>,
    ) -> Result<Tensor> {
        let Self {
            op, x, dim, index, ..
        } = self;
        check_range(op, index, *dim, self.size())?;
        let (result, out) = copy_of(op, x, &self.shape)?;
        if !sizes.contains(&0) {
            let launch = Launch::new(sizes, Operand::of(&out).indexed(*dim), x.kind);
            write(launch.with_index(index, self.size()))?;
        }
        Ok(result)
    }
}
