//! The sizes and limits of one product of each family of GPUs.
//!
//! PCI ids, SLM and the sizes of sub-groups are those of Intel's driver, compute-runtime
//! (`devices_base.inl`, `hw_info_*.cpp`, `getDeviceSubGroupSizes`). The threads of a work-group are
//! from its `calculateNumThreadsPerThreadGroup`, and Arrow Lake has Arc A's 64 KiB in
//! `maxProgrammableSlmSize`. Cores and memory are the product's. `feature.rs` has the instructions.

use super::{Gmdid, KNOWN_GPUS};

/// What a GPU reports of itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Limits {
    /// As [`KnownGpu::target`](super::KnownGpu::target).
    pub target: &'static str,
    /// SYCL's name of its architecture, after `intel_gpu_`.
    pub architecture: &'static str,
    /// The product.
    pub name: &'static str,
    /// Its PCI device id.
    pub pci_id: u32,
    /// Its Xe cores.
    pub cores: u32,
    /// The vector engines of a core.
    pub engines: u32,
    /// The most threads of an engine.
    pub threads: u32,
    /// The most threads of a work-group, with 128 registers and with 256.
    pub group_threads: [u32; 2],
    /// The most shared local memory of a work-group.
    pub slm_kib: u32,
    /// Its memory. An integrated GPU has a share of the computer's.
    pub memory_gib: u32,
    /// Its smallest sub-group, which is also the width of an engine. The largest has 32 work-items.
    pub lanes: u32,
}

const BMG: Limits = Limits {
    target: "bmg",
    architecture: "bmg_g21",
    name: "Arc B580",
    pci_id: 0xe20b,
    cores: 20,
    engines: 8,
    threads: 8,
    group_threads: [64, 32],
    slm_kib: 128,
    memory_gib: 12,
    lanes: 16,
};

/// The GPUs whose limits are known.
pub const LIMITS: &[Limits] = &[
    BMG,
    Limits {
        target: "ptl-h",
        architecture: "ptl_h",
        name: "Arc B390",
        pci_id: 0xb080,
        cores: 12,
        threads: 10,
        memory_gib: 16,
        ..BMG
    },
    Limits {
        target: "lnl-m",
        architecture: "lnl_m",
        name: "Arc 140V",
        pci_id: 0x64a0,
        cores: 8,
        memory_gib: 16,
        ..BMG
    },
    Limits {
        target: "pvc",
        architecture: "pvc",
        name: "Data Center GPU Max 1100",
        pci_id: 0x0bda,
        cores: 56,
        memory_gib: 48,
        ..BMG
    },
    Limits {
        target: "dg2",
        architecture: "acm_g10",
        name: "Arc A770",
        pci_id: 0x56a0,
        cores: 32,
        engines: 16,
        slm_kib: 64,
        memory_gib: 16,
        lanes: 8,
        ..BMG
    },
];

impl Limits {
    /// Battlemage's, which hold where no GPU is named.
    pub const DEFAULT: &'static Self = &BMG;

    /// Those of a target, in any letter case.
    pub fn of(target: &str) -> Option<&'static Self> {
        let is_it = |it: &&Self| it.target.eq_ignore_ascii_case(target.trim());
        LIMITS.iter().find(is_it)
    }

    /// Those of the product that is most like this GPU.
    pub fn like(id: Gmdid) -> &'static Self {
        let target = match (id.architecture, id.release) {
            (30.., _) => "ptl-h",
            (20.., _) => "bmg",
            (12, 60 | 61) => "pvc",
            _ => "dg2",
        };
        Self::of(target).expect("it is in the table")
    }

    /// What checked mode judges this GPU's kernels by: the numbers of `Target` in `fault.hpp`.
    pub fn for_checks(id: Gmdid) -> [u32; 5] {
        let it = Self::like(id);
        let [small, large] = it.group_threads;
        [small, large, it.lanes, it.slm_kib << 10, id.feature_bits()]
    }

    /// The threads of this many registers that a core holds at once. Those of an engine share
    /// 1024 registers, which gives the table of the driver's `calculateAvailableThreadCount`.
    pub fn threads_of_core(&self, registers: u32) -> u32 {
        self.engines * self.threads.min(1024 / registers.clamp(1, 1024))
    }

    /// Its graphics IP version.
    pub fn gmdid(&self) -> Gmdid {
        let known = KNOWN_GPUS.iter().find(|gpu| gpu.target == self.target);
        known.expect("each of these GPUs is known").gmdid
    }
}
