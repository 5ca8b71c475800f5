//! The devices that kernels run on.

mod checks;
mod choice;
mod info;
pub(crate) mod process;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tch_xpu_abi::library::Want;

pub use checks::Checks;
pub use info::{DeviceInfo, Placement, XpuKind};

use crate::error::{During, Error, Result};
use crate::sys;

/// A device that runs kernels: an Intel GPU through PyTorch, or the CPU executor.
///
/// It displays as what it is, such as `CPU executor (AMD EPYC)`.
#[derive(Clone)]
pub struct Xpu {
    /// PyTorch's XPU index; `None` for the CPU executor.
    index: Option<i32>,
    opened: &'static Opened,
    checks: Option<Checks>,
}

/// What all handles of one device share.
struct Opened {
    info: DeviceInfo,
    queue: usize,
    was_checked: AtomicBool,
}

impl Xpu {
    /// The CPU executor. Its tensors are ordinary CPU tensors, and a launch returns once done.
    pub fn cpu() -> Result<Self> {
        process::claim_runtime()?;
        let queue = sys::sycl::cpu_queue().map_err(|error| {
            let (what, cure) = (error.what(), sys::cpu_driver::cure());
            Error::Device(format!(
                "cannot start the CPU executor: {what}\n  fix: {cure}"
            ))
        })?;
        Self::on_queue(None, queue)
    }

    /// PyTorch's device `xpu:index`. A launch on it returns once enqueued.
    #[cfg(feature = "tch")]
    pub fn new(index: usize) -> Result<Self> {
        // Operators ask for their tensor's device at each call, and the checks below are slow.
        let wanted = Placement::Xpu(index);
        if let Some(xpu) = opened().iter().find(|xpu| xpu.placement() == wanted) {
            return Ok(xpu.clone());
        }
        let count = Self::count()?;
        let Some(index) = i32::try_from(index).ok().filter(|_| index < count) else {
            let found = match sys::torch::has_xpu() {
                true => format!("{count} XPU devices"),
                false => "a libtorch without XPU support".to_owned(),
            };
            return Err(Error::Device(format!(
                "wanted device xpu:{index}, found {found}"
            )));
        };
        process::claim_runtime()?;
        require_one_runtime()?;
        sys::torch::init_xpu().during("initialise PyTorch's XPU back end")?;
        let queue = sys::torch::current_queue(index).during("get PyTorch's queue")?;
        Self::on_queue(Some(index), queue)
    }

    /// The device `xpu:index` of a PyTorch that is in the process but that this crate does not
    /// link. Launch on it through a [`Host`](crate::host::Host).
    ///
    /// # Safety
    /// PyTorch must have initialised that device, and `queue` must be the address of a live
    /// `sycl::queue` of it.
    pub unsafe fn from_queue(index: u8, queue: usize) -> Result<Self> {
        process::claim_runtime()?;
        require_one_runtime()?;
        Self::on_queue(Some(index.into()), queue)
    }

    /// How many XPU devices PyTorch has: 0 with a CPU-only libtorch. It is an error if libtorch has
    /// an XPU library that does not load.
    #[cfg(feature = "tch")]
    pub fn count() -> Result<usize> {
        match sys::torch::xpu_load_error() {
            error if error.is_empty() => {
                let count = sys::torch::xpu_count().during("count the XPU devices")?;
                Ok(count.try_into().unwrap_or_default())
            }
            error => Err(Error::Device(format!(
                "cannot load PyTorch's XPU library: {error}"
            ))),
        }
    }

    fn on_queue(index: Option<i32>, queue: usize) -> Result<Self> {
        let mut known = opened();
        if let Some(xpu) = known.iter().find(|xpu| xpu.index == index) {
            return Ok(xpu.clone());
        }
        // SAFETY: each caller passes a live queue.
        let facts = unsafe { sys::sycl::describe_device(queue) }.during("query the device")?;
        let opened = Opened {
            info: DeviceInfo::new(facts, index.is_some()),
            // SAFETY: as above.
            queue: unsafe { sys::bundle::keep_queue(queue) }.during("keep the queue")?,
            was_checked: AtomicBool::new(false),
        };
        let xpu = Self {
            index,
            checks: Checks::from_env()?,
            opened: Box::leak(Box::new(opened)),
        };
        known.push(xpu.clone());
        process::spare_forks_the_teardown();
        Ok(xpu)
    }

    /// What kind of device this is.
    pub fn kind(&self) -> XpuKind {
        self.info().kind
    }

    /// What the SYCL runtime says about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.opened.info
    }

    /// Which image of a kernel library it runs.
    pub fn wants(&self) -> Want {
        match self.kind() {
            XpuKind::Gpu => Want::Gpu(self.info().gmdid),
            XpuKind::CpuExecutor | XpuKind::Rig if self.checks.is_some() => Want::Checked,
            XpuKind::CpuExecutor | XpuKind::Rig => Want::Cpu,
        }
    }

    /// Where the tensors of its kernels must be.
    #[inline]
    pub fn placement(&self) -> Placement {
        self.index
            .map_or(Placement::Cpu, |index| Placement::Xpu(index as usize))
    }

    /// The address of a `sycl::queue` of the device, which lives for ever. It is not for launches:
    /// it only stands for the context that all the device's queues share.
    pub(crate) fn queue(&self) -> usize {
        self.opened.queue
    }

    /// PyTorch's XPU index, which is known to be valid; `None` for the CPU executor.
    #[inline]
    pub(crate) fn index(&self) -> Option<i32> {
        self.index
    }

    /// The device as the shim numbers it.
    #[cfg(feature = "tch")]
    #[inline]
    pub(crate) fn shim_index(&self) -> i32 {
        self.index.unwrap_or(-1)
    }
}

/// With two, PyTorch's queues would belong to one runtime, and the shim to the other.
fn require_one_runtime() -> Result<()> {
    match &sys::sycl::loaded_runtimes()[..] {
        [first, second, ..] => Err(Error::Device(format!(
            "wanted one SYCL runtime, found {first} and {second}: build with the oneAPI release \
             that PyTorch uses"
        ))),
        _ => Ok(()),
    }
}

/// The devices that this process has opened.
fn opened() -> MutexGuard<'static, Vec<Xpu>> {
    static OPENED: Mutex<Vec<Xpu>> = Mutex::new(Vec::new());
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PartialEq for Xpu {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Xpu {}

impl Hash for Xpu {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl fmt::Display for Xpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, place) = (&self.info().name, self.placement());
        match (self.kind(), self.info().gmdid) {
            (XpuKind::CpuExecutor, _) if self.checks.is_some() => {
                write!(f, "CPU executor, checked ({name})")
            }
            (XpuKind::CpuExecutor, _) => write!(f, "CPU executor ({name})"),
            (XpuKind::Rig, _) => write!(f, "XPU rig {place} (PyTorch's streams on {name}, no GPU)"),
            (XpuKind::Gpu, Some(gmdid)) => write!(f, "GPU {place} ({name}, GMDID {gmdid})"),
            (XpuKind::Gpu, None) => write!(f, "GPU {place} ({name})"),
        }
    }
}

impl fmt::Debug for Xpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
