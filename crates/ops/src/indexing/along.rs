//! A tensor with an index along one of its dims: torch's rules for their shapes, and reading what
//! the index names.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result};

use super::LIB;
use super::launch::{Launch, Operand, check_range};
use crate::operand::shapes::wrap_dim;
use crate::operand::strided::Strided;
use crate::verdict::Verdict;

/// A 0-d tensor has one dim here.
pub(super) struct Along<'a> {
    pub(super) op: &'a str,
    pub(super) x: Strided,
    pub(super) dim: usize,
    pub(super) index: Strided,
    /// The shapes that the tensor and the index came with.
    pub(super) shape: Vec<i64>,
    index_shape: Vec<i64>,
}

impl<'a> Along<'a> {
    pub fn new(op: &'a str, x: &Tensor, dim: i64, index: &Tensor) -> Result<Self> {
        Self::of(op, Strided::differentiable(op, x)?, dim, index)
    }

    /// Every kernel runs on the device of `x`.
    pub fn of(op: &'a str, x: Strided, dim: i64, index: &Tensor) -> Result<Self> {
        let index = Strided::of(op, index)?;
        index.require_on(op, x.placement)?;
        let xpu = x.xpu()?;
        if ![Kind::Int64, Kind::Int].contains(&index.kind) {
            let message = format!("wanted an index of Int64 or Int, found {:?}", index.kind);
            return Err(Error::invalid(op, message));
        }
        let reason = "it waits for a kernel to check the range of its indices";
        xpu.refuse_capture(op, reason)?;
        Ok(Self {
            op,
            dim: wrap_dim(op, dim, x.sizes.len())?,
            shape: x.sizes.clone(),
            index_shape: index.sizes.clone(),
            x: x.with_a_dim(),
            index: index.on(op, &xpu)?.with_a_dim(),
        })
    }

    /// The slices that the index, a list, names.
    pub fn select(mut self) -> Verdict<Tensor> {
        let slices = self.take_as_list()?;
        match (&self.shape[..], &slices[..]) {
            ([], [1]) => self.read(&[]),
            ([], [count]) => {
                Ok(self.refuse(format!("wanted one index for a 0-d tensor, found {count}"))?)
            }
            _ => self.read(&slices),
        }
    }

    /// One element for each index.
    pub fn gather(self) -> Verdict<Tensor> {
        self.require_within()?;
        self.read(&self.index_shape)
    }

    pub(super) fn kernels(&self) -> Result<&'static super::Kernels> {
        LIB.on(&self.x.xpu()?)
    }

    pub(super) fn size(&self) -> i64 {
        self.x.sizes[self.dim]
    }

    pub(super) fn refuse<T>(&self, message: String) -> Result<T> {
        Err(Error::invalid(self.op, message))
    }

    /// Takes the index as a list, whose entries each name a whole slice. Gives those slices' sizes.
    pub(super) fn take_as_list(&mut self) -> Result<Vec<i64>> {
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
    pub(super) fn require_within(&self) -> Result<()> {
        self.require_in("the tensor", &self.x, Some(self.dim))
    }

    pub(super) fn require_in(&self, name: &str, other: &Strided, but: Option<usize>) -> Result<()> {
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
    fn read(&self, shape: &[i64]) -> Verdict<Tensor> {
        let Self {
            op, x, dim, index, ..
        } = self;
        check_range(op, index, *dim, self.size())?;
        let kernel = &self.kernels()?.move_indexed;
        let (result, out) = Strided::empty(op, kernel.xpu(), shape, x.kind)?;
        let out = out.with_a_dim();
        if out.numel() != 0 {
            let launch = Launch::new(&out.sizes, Operand::of(&out), x.kind)
                .with_source(Operand::of(x).indexed(*dim))
                .with_index(index, self.size());
            launch.widened().run(kernel, true)?;
        }
        Ok(result)
    }
}
