//! What a device is.

use tch_xpu_abi::gpu::{self, Gmdid, Limits};

use crate::sys::sycl::DeviceFacts;

/// Where a tensor's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Placement {
    /// Host memory, which the CPU executor works on.
    #[strum(to_string = "cpu")]
    Cpu,
    /// The PyTorch XPU device with this index.
    #[strum(to_string = "xpu:{0}")]
    Xpu(usize),
    /// Another of PyTorch's device types, by name.
    #[strum(to_string = "{0}")]
    Other(&'static str),
}

/// The kinds of [`Xpu`](crate::Xpu).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum XpuKind {
    /// An Intel GPU, on PyTorch's current stream.
    Gpu,
    /// The CPU executor, on CPU tensors.
    CpuExecutor,
    /// The test rig: XPU tensors and PyTorch's stream code, on the CPU.
    Rig,
}

/// What the SYCL runtime says about a device.
///
/// A CPU allows far larger work-groups than any GPU. So where the device is none, the limits of a
/// work-group are at most those of Battlemage, and a launch that is sized by them passes checked mode.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its kind.
    pub kind: XpuKind,
    /// The name of the hardware.
    pub name: String,
    /// The version of its driver.
    pub driver: String,
    /// A GPU's graphics IP version, if Level Zero reports it.
    pub gmdid: Option<Gmdid>,
    /// The number of its vector engines or hardware threads.
    pub compute_units: u32,
    /// The size of its memory in bytes.
    pub memory: u64,
    /// Whether kernels may use `double`.
    pub has_fp64: bool,
    /// The size in bytes of the cache before its memory.
    pub cache_size: u64,
    /// The most bytes of one allocation.
    pub max_allocation: u64,
    /// The most bytes of shared local memory that a work-group may have.
    pub local_memory: u64,
    /// The most work-items of a work-group in plain SYCL.
    pub max_work_group_size: u64,
    /// The most threads of a work-group in ESIMD, with 128 registers. With 256 it is half as many.
    pub max_esimd_group_size: u32,
    /// The sizes that a sub-group may have.
    pub sub_group_sizes: Vec<u32>,
}

impl DeviceInfo {
    pub(super) fn new(mut facts: DeviceFacts, of_torch: bool) -> Self {
        let kind = match (of_torch, facts.is_gpu) {
            (false, _) => XpuKind::CpuExecutor,
            (true, false) => XpuKind::Rig,
            (true, true) => XpuKind::Gpu,
        };
        // SYCL's own architecture numbers are not GMDIDs, and it has none for newer GPUs.
        let gpus = if facts.is_gpu {
            gpu::detect().gpus
        } else {
            Vec::new()
        };
        let this = gpus.iter().find(|gpu| gpu.pci_id == Some(facts.pci_id));
        let gmdid = this.map(|gpu| gpu.gmdid);
        let like = gmdid.map_or(Limits::DEFAULT, Limits::like);
        if !facts.is_gpu {
            let most_items = like.group_threads[0] * like.lanes;
            facts.max_work_group_size = facts.max_work_group_size.min(most_items.into());
            facts.local_memory = facts.local_memory.min(u64::from(like.slm_kib) << 10);
            facts
                .sub_group_sizes
                .retain(|size| (like.lanes..=32).contains(size));
        }
        Self {
            kind,
            name: facts.name.trim().to_owned(),
            driver: facts.driver,
            gmdid,
            compute_units: facts.compute_units,
            memory: facts.memory,
            has_fp64: facts.has_fp64,
            cache_size: facts.cache_size,
            max_allocation: facts.max_allocation,
            local_memory: facts.local_memory,
            max_work_group_size: facts.max_work_group_size,
            max_esimd_group_size: like.group_threads[0],
            sub_group_sizes: facts.sub_group_sizes,
        }
    }
}
