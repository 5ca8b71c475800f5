//! Putting tensors on a device, and finding out where they are.

use tch::nn::VarStore;
use tch::{Device, Kind, Tensor};

use super::Stream;
use super::describe::{borrow, describe, own};
use crate::device::{Placement, Xpu};
use crate::error::{During, Error, Result};
use crate::launch::TensorFlags;
use crate::sys::torch;

/// What tch's [`Tensor`] lacks for XPU devices.
///
/// tch's own `device()` calls an XPU tensor `Mps`, and using that value panics: ask
/// [`placement`](Self::placement) instead. `empty_like`, `type_as`, `to(Device::Cpu)`, operators
/// and `backward` work as they are.
pub trait XpuTensor {
    /// The tensor on `xpu`: a copy that autograd sees through, or the same tensor if it is there.
    fn to_xpu(&self, xpu: &Xpu) -> Result<Tensor>;

    /// Tells the allocator that work on `stream` uses the tensor. If it is dropped, its memory is
    /// then not handed out until the stream has done all that it was given until the drop.
    ///
    /// A launch does this itself. tch's operators do not, so call it before one of them uses a
    /// tensor on another stream than the one that it was made on.
    fn record_stream(&self, stream: &Stream) -> Result<()>;

    /// Where its memory really is. An undefined tensor is an error.
    fn placement(&self) -> Result<Placement>;

    /// The device whose kernels take it: the CPU executor for a CPU tensor. It is in checked mode
    /// once [`Xpu::checked`] has been called for that device.
    fn xpu(&self) -> Result<Xpu> {
        match self.placement()? {
            Placement::Cpu => Xpu::cpu().map(Xpu::of_tensors),
            Placement::Xpu(index) => Xpu::new(index).map(Xpu::of_tensors),
            other => Err(Error::Device(format!(
                "wanted a tensor on cpu or xpu, found {other}"
            ))),
        }
    }
}

impl XpuTensor for Tensor {
    fn to_xpu(&self, xpu: &Xpu) -> Result<Tensor> {
        // SAFETY: the shim makes it.
        unsafe { own(torch::to_device(borrow(self), xpu.shim_index())) }.during("move a tensor")
    }

    fn record_stream(&self, stream: &Stream) -> Result<()> {
        let (found, wanted) = (self.placement()?, stream.xpu().placement());
        if found != wanted {
            return Err(Error::Device(format!(
                "wanted a tensor on {wanted}, as the stream is, found one on {found}"
            )));
        }
        let record = |device| {
            stream.scope(|| torch::record_stream(borrow(self), device).during("record the stream"))
        };
        stream.xpu().index().map_or(Ok(()), record)
    }

    fn placement(&self) -> Result<Placement> {
        let info = describe(self, false);
        if info.flags.contains(TensorFlags::UNDEFINED) {
            return Err(Error::Device(
                "an undefined tensor has no device".to_owned(),
            ));
        }
        Ok(info.placement)
    }
}

pub(super) fn refuse_negative(shape: &[i64]) -> Result<()> {
    if shape.iter().any(|&size| size < 0) {
        return Err(Error::Device(format!(
            "the shape {shape:?} has a negative size"
        )));
    }
    Ok(())
}

/// One element, repeated by stride 0, carries shape and kind to the shim: tch keeps its numbers for
/// the kinds private.
pub(super) fn prototype(shape: &[i64], kind: Kind) -> Result<Tensor> {
    Ok(Tensor::f_empty([0_i64; 0], (kind, Device::Cpu))?.f_expand(shape, false)?)
}

impl Xpu {
    /// A new tensor on this device whose elements are not initialised.
    pub fn empty(&self, shape: impl AsRef<[i64]>, kind: Kind) -> Result<Tensor> {
        let shape = shape.as_ref();
        refuse_negative(shape)?;
        if self.placement() == Placement::Cpu {
            let made = Tensor::f_empty(shape, (kind, Device::Cpu));
            return made.map_err(|why| Error::Device(format!("cannot allocate a tensor: {why}")));
        }
        let prototype = prototype(shape, kind)?;
        // SAFETY: the shim makes it.
        unsafe { own(torch::empty_like_on(borrow(&prototype), self.shim_index())) }
            .during("allocate a tensor")
    }

    /// A new tensor of zeros on this device.
    pub fn zeros(&self, shape: impl AsRef<[i64]>, kind: Kind) -> Result<Tensor> {
        self.full(shape, 0, kind)
    }

    /// A new tensor of ones on this device.
    pub fn ones(&self, shape: impl AsRef<[i64]>, kind: Kind) -> Result<Tensor> {
        self.full(shape, 1, kind)
    }

    /// A new tensor on this device whose elements are all `value`.
    pub fn full(
        &self,
        shape: impl AsRef<[i64]>,
        value: impl Into<tch::Scalar>,
        kind: Kind,
    ) -> Result<Tensor> {
        Ok(self.empty(shape, kind)?.f_fill_(value)?)
    }
}

/// What tch's [`VarStore`] lacks for XPU devices.
pub trait XpuVarStore {
    /// Moves every variable, and its gradient, to `xpu` in place, so that the modules that hold
    /// them follow. If a copy fails, none is moved.
    ///
    /// Call it after the model is built and before the optimizer's first step. The store's own
    /// `device()` stays as it was, and is where later variables are made.
    fn move_to_xpu(&mut self, xpu: &Xpu) -> Result<()>;
}

impl XpuVarStore for VarStore {
    fn move_to_xpu(&mut self, xpu: &Xpu) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        let mut moves = Vec::new();
        for variable in self.variables().into_values() {
            for tensor in [variable.f_grad()?, variable] {
                if tensor.defined() && tensor.placement()? != xpu.placement() {
                    moves.push((tensor.to_xpu(xpu)?, tensor));
                }
            }
        }
        moves
            .into_iter()
            .try_for_each(|(copy, mut tensor)| Ok(tensor.f_set_data(&copy)?))
    }
}
