//! What the transformer functions share. The rest of their checks are the kernels' signatures.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result, Xpu, XpuTensor};

use crate::family::Family;
use crate::operand::probe::{refuse_tracked, require_strided};

/// One call of a function, on the device and in the kind of its first tensor.
pub(crate) struct Call<K: 'static> {
    name: &'static str,
    family: &'static Family<K>,
    xpu: Xpu,
    kind: Kind,
}

impl<K> Call<K> {
    /// For a function with no backward kernel.
    pub(crate) fn new(
        family: &'static Family<K>,
        name: &'static str,
        first: &Tensor,
        others: &[Option<&Tensor>],
    ) -> Result<Self> {
        let call = Self::differentiable(family, name, first, others)?;
        let mut tensors = others.iter().flatten().chain([&first]);
        tensors.try_for_each(|tensor| refuse_tracked(name, tensor))?;
        Ok(call)
    }

    /// Once this succeeds, tch can tell the sizes and strides of each tensor without a panic.
    pub(crate) fn differentiable(
        family: &'static Family<K>,
        name: &'static str,
        first: &Tensor,
        others: &[Option<&Tensor>],
    ) -> Result<Self> {
        let mut tensors = others.iter().flatten().chain([&first]);
        tensors.try_for_each(|tensor| require_strided(name, tensor))?;
        Ok(Self {
            name,
            family,
            xpu: first.xpu()?,
            kind: first.f_kind()?,
        })
    }

    /// A new contiguous tensor for a kernel to fill.
    pub(crate) fn output(&self, shape: impl AsRef<[i64]>) -> Result<Tensor> {
        self.output_of(shape, self.kind)
    }

    pub(crate) fn output_of(&self, shape: impl AsRef<[i64]>, kind: Kind) -> Result<Tensor> {
        self.xpu.empty(shape, kind)
    }

    /// The family's kernels on the call's device.
    pub(crate) fn kernels(&self) -> Result<&'static K> {
        self.family.on(&self.xpu)
    }

    /// A signature that flattens two tensors would take any two shapes of one size.
    pub(crate) fn same_shape(&self, a: &Tensor, b: &Tensor) -> Result<()> {
        let (a, b) = (a.size(), b.size());
        if a != b {
            return self.refuse("two tensors of one shape", format!("{a:?} and {b:?}"));
        }
        Ok(())
    }

    pub(crate) fn same_kind_and_contiguous(&self, tensor: &Tensor) -> Result<()> {
        let kind = tensor.f_kind()?;
        if kind != self.kind {
            return self.refuse(
                "tensors of one kind",
                format!("{:?} and {kind:?}", self.kind),
            );
        }
        if !tensor.is_contiguous() {
            let found = format!("{:?} with strides {:?}", tensor.size(), tensor.stride());
            return self.refuse("a contiguous tensor", found);
        }
        Ok(())
    }

    pub(crate) fn refuse<T>(&self, wanted: &str, found: impl std::fmt::Display) -> Result<T> {
        let message = format!("wanted {wanted}, found {found}");
        Err(Error::invalid(self.name, message))
    }
}
