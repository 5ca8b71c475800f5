//! What a device's allocator holds, and host memory that it can read while the host goes on.

use tch::{Kind, Tensor};

use super::Event;
use super::describe::{borrow, own};
use super::graph::refuse_in_capture;
use super::tensor::{prototype, refuse_negative};
use crate::device::Xpu;
use crate::error::{During, Result};
use crate::sys::torch;

/// The bytes of PyTorch's caching allocator on one device. From [`Xpu::memory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Those of live tensors.
    pub allocated: u64,
    /// The most of those since the start, or since [`Xpu::reset_peak_memory`].
    pub peak_allocated: u64,
    /// Those that it has from the driver, in use or kept for later.
    pub reserved: u64,
    /// The most of those, likewise.
    pub peak_reserved: u64,
}

impl Xpu {
    /// What PyTorch's allocator holds on the device. `None` for the CPU executor, whose tensors
    /// are ordinary memory that PyTorch does not count.
    pub fn memory(&self) -> Result<Option<Memory>> {
        let facts = self.index().map(torch::memory).transpose();
        Ok(facts
            .during("read the allocator's figures")?
            .map(|facts| Memory {
                allocated: facts.allocated,
                peak_allocated: facts.peak_allocated,
                reserved: facts.reserved,
                peak_reserved: facts.peak_reserved,
            }))
    }

    /// Lowers each peak of [`Self::memory`] to what is held now.
    pub fn reset_peak_memory(&self) -> Result<()> {
        self.index()
            .map_or(Ok(()), torch::reset_peaks)
            .during("reset the allocator's peaks")
    }

    /// Gives the driver back what the allocator keeps for later. PyTorch does that for all XPU
    /// devices at once, and waits for them.
    pub fn empty_cache(&self) -> Result<()> {
        refuse_in_capture("empty_cache")?;
        self.index()
            .map_or(Ok(()), |_| torch::empty_cache())
            .during("empty the allocator's cache")
    }

    /// New pinned memory, whose elements are not initialised.
    pub fn pinned(&self, shape: impl AsRef<[i64]>, kind: Kind) -> Result<Pinned> {
        let shape = shape.as_ref();
        refuse_negative(shape)?;
        let tensor = match self.index() {
            // SAFETY: the shim makes it.
            Some(_) => unsafe { own(torch::pinned_like(borrow(&prototype(shape, kind)?))) }
                .during("allocate pinned memory")?,
            None => self.empty(shape, kind)?,
        };
        Ok(Pinned {
            xpu: self.clone(),
            tensor,
            uploads: Vec::new(),
        })
    }
}

/// A CPU tensor that a device can read while the host goes on. From [`Xpu::pinned`].
///
/// It may be dropped during an upload, since PyTorch keeps its memory until that is done.
///
/// ```
/// # use tch_xpu::{Xpu, tch::{Kind, Tensor}};
/// let xpu = Xpu::auto()?;
/// let mut staging = xpu.pinned([3], Kind::Float)?;
/// staging.tensor_mut()?.copy_(&Tensor::from_slice(&[1.0_f32, 2.0, 3.0]));
/// let x = staging.upload()?;
/// assert_eq!(x.double_value(&[2]), 3.0);
/// # Ok::<(), tch_xpu::Error>(())
/// ```
#[derive(Debug)]
pub struct Pinned {
    xpu: Xpu,
    tensor: Tensor,
    /// The end of the last upload on each stream, by the stream's id.
    uploads: Vec<(i64, Event)>,
}

impl Pinned {
    /// Its tensor, to fill. This waits for the uploads that are still reading it. A view that is
    /// kept from an earlier call does not.
    pub fn tensor_mut(&mut self) -> Result<&mut Tensor> {
        self.uploads
            .iter()
            .try_for_each(|(_, end)| end.synchronize())?;
        self.uploads.clear();
        Ok(&mut self.tensor)
    }

    /// A copy on the device, made on the thread's current stream. It returns without waiting.
    pub fn upload(&mut self) -> Result<Tensor> {
        refuse_in_capture("upload")?;
        let stream = self.xpu.current_stream()?;
        // SAFETY: the shim makes it.
        let copy = unsafe { own(torch::upload(borrow(&self.tensor), self.xpu.shim_index())) }
            .during("upload a tensor")?;
        let end = stream.record()?;
        self.uploads.retain(|(id, _)| *id != stream.id());
        self.uploads.push((stream.id(), end));
        Ok(copy)
    }
}
