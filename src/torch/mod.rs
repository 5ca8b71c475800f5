//! The host for tch: its tensors, and PyTorch's streams, events and graphs.

mod call;
mod describe;
mod event;
mod gradient;
mod graph;
mod launch;
mod memory;
mod stream;
mod structs;
mod tensor;
#[cfg(feature = "criterion")]
mod timer;
mod watcher;

pub use call::{PerDevice, device_of};
pub use describe::flags_of;
pub use event::Event;
pub use graph::Graph;
pub use launch::Arg;
pub use memory::{Memory, Pinned};
pub use stream::{Stream, StreamGuard};
pub use structs::{Field, Struct, StructRef};
pub use tensor::{XpuTensor, XpuVarStore};
#[cfg(feature = "criterion")]
pub use timer::DeviceTime;
