//! The kernels of a transformer. Each module wraps the folder of its name under `kernels/`.

#[cfg(feature = "activation")]
mod activation;
#[cfg(feature = "attention")]
mod attention;
mod call;
#[cfg(feature = "gemm")]
mod gemm;
#[cfg(feature = "norm")]
mod norm;
#[cfg(feature = "rope")]
mod rope;

#[cfg(feature = "activation")]
pub use activation::{gelu, gelu_tanh, silu_mul, softmax};
#[cfg(feature = "attention")]
pub use attention::{attention, attention_over_cache};
#[cfg(feature = "gemm")]
pub use gemm::{gemm, linear, linear_q4_0};
#[cfg(feature = "norm")]
pub use norm::{add_rms_norm, rms_norm};
#[cfg(feature = "rope")]
pub use rope::{Pairs, rope};
