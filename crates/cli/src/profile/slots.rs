//! A model of how a launch fills a GPU.

use serde::Serialize;
use tch_xpu_abi::gpu::Limits;
use tch_xpu_build::inspect::Kernel;

use super::counts::{Counts, Shape};

#[derive(Serialize)]
pub struct Slots {
    /// The threads that the GPU holds at once, with the kernel's registers.
    pub slots: u64,
    /// The share of them that have work when the launch begins.
    pub share_with_work: f64,
    /// The groups of the launch, over those that the GPU holds at once.
    pub waves: f64,
    pub groups_in_a_core: u64,
    /// Whether more would fit but for their SLM.
    pub limited_by_slm: bool,
}

impl Slots {
    /// A group lies in one core, and takes a slot for each thread, idle or not.
    pub fn of(gpu: &Limits, shape: &Shape, counts: &Counts, code: Option<&Kernel>) -> Self {
        let registers = code.map_or(shape.registers, |it| it.registers);
        let (groups, threads) = shape.threads(code.map_or(shape.lanes, |it| it.simd_width.max(1)));
        let of_core = u64::from(gpu.threads_of_core(registers as u32));
        let by_threads = (of_core / threads).max(1);
        let by_slm = (u64::from(gpu.slm_kib) << 10).checked_div(counts.slm_bytes);
        let groups_in_a_core = by_threads.min(by_slm.unwrap_or(u64::MAX)).max(1);
        let [slots, at_once] = [of_core, groups_in_a_core].map(|it| it * u64::from(gpu.cores));
        let working = 1.0 - counts.idle_threads as f64 / counts.threads.max(1) as f64;
        let held = (groups.min(at_once) * threads).min(slots);
        Self {
            slots,
            share_with_work: working * held as f64 / slots as f64,
            waves: groups as f64 / at_once as f64,
            groups_in_a_core,
            limited_by_slm: groups_in_a_core < by_threads,
        }
    }
}
