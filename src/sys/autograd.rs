//! Puts a launch into autograd's graph.

pub use ffi::*;

/// From the saved tensors, the outputs' gradients and which inputs need one, to a new tensor for each
/// input. Autograd runs it on a thread of its own.
pub struct Pass(pub Box<Run>);

type Run = dyn Fn(&[usize], &[usize], &[u8]) -> Result<Vec<usize>, String> + Send + Sync;

impl Pass {
    fn run(
        &self,
        saved: &[usize],
        incoming: &[usize],
        needed: &[u8],
    ) -> Result<Vec<usize>, String> {
        self.0(saved, incoming, needed)
    }
}

#[cxx::bridge(namespace = "tch_xpu")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    // Each `usize` below is the address of an `at::Tensor`, or 0 for none.
    extern "Rust" {
        type Pass;

        /// The caller owns the results.
        fn run(
            self: &Pass,
            saved: &[usize],
            incoming: &[usize],
            needed: &[u8],
        ) -> Result<Vec<usize>>;
    }

    unsafe extern "C++" {
        include!("tch-xpu/cpp/torch_autograd.h");

        /// Has `pass` be the history of `outputs`, which were just written. All tensors are live.
        unsafe fn set_history(
            outputs: &[usize],
            inputs: &[usize],
            saved: &[usize],
            pass: Box<Pass>,
        ) -> Result<()>;
    }
}
