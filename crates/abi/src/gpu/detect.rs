use super::{Gmdid, level_zero};

/// The variable that replaces detection with a comma-separated list of ids. Intel's wheel variant
/// provider reads the same one.
pub const FORCE_GMDID: &str = "INTEL_VARIANT_PROVIDER_FORCE_GT_GMDID";

/// An Intel GPU of this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The name its driver gives it.
    pub name: String,
    /// Its graphics IP version, whether or not tch-xpu knows it.
    pub gmdid: Gmdid,
    /// Its PCI device id; `None` for a GPU named by [`FORCE_GMDID`].
    pub pci_id: Option<u32>,
}

/// What [`detect`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detection {
    /// The Intel GPUs, in the driver's order.
    pub gpus: Vec<Gpu>,
    /// Why the list is empty, or which devices are missing from it.
    pub reason: Option<String>,
    /// Whether [`FORCE_GMDID`] was set, so that no driver was asked.
    pub forced: bool,
}

/// Asks Level Zero for this machine's Intel GPUs, unless [`FORCE_GMDID`] is set.
///
/// A missing loader or driver is no error: the list is empty and [`Detection::reason`] says why.
/// The loader stays in the process.
pub fn detect() -> Detection {
    let forced = std::env::var_os(FORCE_GMDID).unwrap_or_default();
    detect_with(Some(&forced.to_string_lossy()))
}

/// [`detect`], given the value of [`FORCE_GMDID`].
pub fn detect_with(forced: Option<&str>) -> Detection {
    match forced.unwrap_or_default().trim() {
        "" => {
            let (gpus, problems) = level_zero::gpus();
            let reason = (!problems.is_empty()).then(|| problems.join("; "));
            Detection {
                gpus,
                reason,
                forced: false,
            }
        }
        ids => from_list(ids),
    }
}

fn from_list(ids: &str) -> Detection {
    let gpu = |gmdid| Gpu {
        name: format!("set by {FORCE_GMDID}"),
        gmdid,
        pci_id: None,
    };
    let (gpus, reason) = match ids.split(',').map(|id| id.parse().map(gpu)).collect() {
        Ok(gpus) => (gpus, None),
        Err(error) => (Vec::new(), Some(format!("{FORCE_GMDID}: {error}"))),
    };
    Detection {
        gpus,
        reason,
        forced: true,
    }
}
