//! Which Intel GPU is which: ids, the machine code each one runs, and the GPUs of this machine.

mod detect;
mod feature;
mod gmdid;
mod known;
pub mod level_zero;
mod limits;
mod options;

pub use detect::{Detection, FORCE_GMDID, Gpu, detect, detect_with};
pub use feature::{Feature, ParseFeatureError};
pub use gmdid::{Gmdid, ParseGmdidError};
pub use known::{KNOWN_GPUS, KnownGpu};
pub use limits::{LIMITS, Limits};
pub use options::{Math, asks_for_large_registers, register_options};
