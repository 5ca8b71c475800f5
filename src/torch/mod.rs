//! The host for tch: its tensors, and PyTorch's streams, events and graphs.

mod describe;
mod event;
mod gradient;
mod graph;
mod launch;
mod stream;
mod structs;
mod tensor;

pub use describe::flags_of;
pub use event::Event;
pub use graph::Graph;
pub use launch::Arg;
pub use stream::{Stream, StreamGuard};
pub use structs::{Field, Struct, StructRef};
pub use tensor::{XpuTensor, XpuVarStore};
