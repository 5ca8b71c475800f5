//! The bridge, on whichever device `Xpu::auto` picks. `./x test` runs it on the CPU executor and
//! again on the rig, with the ignored tests, which need one of PyTorch's XPU devices.

mod calls;
mod devices;
mod dispatchers;
mod forms;
mod gradients;
mod graphs;
mod loading;
mod memory;
#[cfg(unix)]
mod process;
mod queue;
mod refusals;
mod streams;
mod stress;
mod tasks;
mod tensors;
mod tuning;

use tch_xpu_testing as support;
