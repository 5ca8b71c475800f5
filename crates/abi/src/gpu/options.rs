//! What every compilation of device code is told, whether for a library or a bundle.

/// How device code treats floating-point numbers.
///
/// ```
/// # use tch_xpu_abi::gpu::Math;
/// assert_eq!(Math::Exact.after(["-O2", "-ffast-math"]), Math::Fast);
/// assert!(Math::Exact.sycl_flags().contains(&"-foffload-fp32-prec-div"));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Math {
    /// Infinities and NaNs are kept, and plain SYCL's division and square root round correctly.
    #[default]
    Exact,
    /// Fast-math.
    Fast,
}

/// Or a range of 2³¹ work-items throws, and the compiler assumes that every id fits in an `int`.
const LARGE_RANGES: &str = "-fno-sycl-id-queries-fit-in-int";

impl Math {
    /// The mode once the compiler has also read a user's `flags`, of which the last one counts.
    #[must_use]
    pub fn after(self, flags: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let (mut math, mut model_follows) = (self, false);
        for flag in flags {
            let flag = flag.as_ref();
            let joined = (flag.strip_prefix("-fp-model=")).or(flag.strip_prefix("-ffp-model="));
            math = match (joined.or(model_follows.then_some(flag)), flag) {
                (Some("fast" | "fast=1" | "fast=2" | "aggressive"), _) => Self::Fast,
                (None, "-ffast-math" | "-Ofast") => Self::Fast,
                (Some(_), _) | (None, "-fno-fast-math") => Self::Exact,
                (None, _) => math,
            };
            model_follows = flag == "-fp-model";
        }
        math
    }

    /// The flag that selects it, for host and device code alike.
    pub fn model_flag(self) -> &'static str {
        match self {
            Self::Exact => "-fp-model=precise",
            Self::Fast => "-ffast-math",
        }
    }

    /// The flags for each step that has `-fsycl`: the compilation and the device link.
    pub fn sycl_flags(self) -> &'static [&'static str] {
        match self {
            Self::Exact => &[
                LARGE_RANGES,
                "-foffload-fp32-prec-div",
                "-foffload-fp32-prec-sqrt",
            ],
            Self::Fast => &[LARGE_RANGES],
        }
    }

    /// What a GPU's driver must be told when it is given SPIR-V, which does not say how to round.
    /// For a library, the SYCL runtime does that.
    pub fn driver_option(self) -> Option<&'static str> {
        (self == Self::Exact).then_some("-ze-fp32-correctly-rounded-divide-sqrt")
    }
}

/// The GPU compiler's options for 128 or 256 registers in each thread. With any other number, it
/// chooses for each kernel.
pub fn register_options(registers: u32) -> &'static str {
    match registers {
        128 => "-ze-intel-128-GRF-per-thread",
        // The first is for ESIMD kernels, the second for plain SYCL ones.
        256 => "-doubleGRF -ze-opt-large-register-file",
        _ => "-ze-intel-enable-auto-large-GRF-mode",
    }
}

/// Whether these options for the GPU's compiler ask for 256 registers.
pub fn asks_for_large_registers(options: &str) -> bool {
    let words = [
        "-doubleGRF",
        "-ze-opt-large-register-file",
        "-256-GRF-per-thread",
    ];
    words.iter().any(|word| options.contains(word))
}

#[cfg(test)]
mod tests {
    use super::Math::{Exact, Fast};

    #[test]
    fn the_last_flag_decides() {
        for (start, flags, end) in [
            (Exact, "-O2 -DMODE=fast fast", Exact),
            (Exact, "-fp-model fast=2 -g", Fast),
            (Exact, "-ffp-model=fast", Fast),
            (Exact, "-ffast-math -fno-fast-math", Exact),
            (Fast, "-g", Fast),
            (Fast, "-fp-model=strict", Exact),
        ] {
            assert_eq!(start.after(flags.split(' ')), end, "{flags}");
        }
    }
}
