//! What only some GPUs can do.

use std::str::FromStr;

use itertools::Itertools;
use strum::{Display, EnumIter, IntoEnumIterator};

use super::Gmdid;

/// Hardware that a kernel may need and a GPU may lack.
///
/// ```
/// # use tch_xpu_abi::gpu::{Feature, Gmdid};
/// let (meteor_lake, battlemage) = (Gmdid::new(12, 70, 4), Gmdid::new(20, 1, 0));
/// assert!(battlemage.has(Feature::Dpas16) && !meteor_lake.has(Feature::Dpas16));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Feature {
    /// The memory messages of the load/store cache, which cache hints and 64-bit atomics use.
    Lsc,
    /// Loads, stores and prefetches of 2-D blocks.
    Block2d,
    /// The matrix instruction `dpas`, with results 8 wide.
    Dpas8,
    /// The matrix instruction `dpas`, with results 16 wide.
    Dpas16,
    /// Arithmetic on `double`.
    Fp64,
    /// `dpasw`, in which two threads share an operand.
    Dpasw,
}

impl Feature {
    /// A phrase such as `2-D block messages and 16-wide dpas`.
    pub fn describe(features: &[Self]) -> String {
        let phrase = |feature: &Self| match feature {
            Self::Lsc => "LSC memory messages",
            Self::Block2d => "2-D block messages",
            Self::Dpas8 => "8-wide dpas",
            Self::Dpas16 => "16-wide dpas",
            Self::Fp64 => "double precision",
            Self::Dpasw => "dpasw",
        };
        features.iter().map(phrase).join(" and ")
    }
}

impl Gmdid {
    /// Whether this GPU has `feature`. One that is later than any known has what Xe2 has.
    ///
    /// ocloc is no judge of this: it also compiles some instructions that its target lacks.
    pub fn has(self, feature: Feature) -> bool {
        let version = (self.architecture, self.release);
        match feature {
            Feature::Lsc => version >= (12, 55),
            Feature::Block2d => matches!(version, (12, 60 | 61) | (20.., _)),
            Feature::Dpas8 => matches!(version, (12, 55..=57 | 74)),
            Feature::Dpas16 => matches!(version, (12, 60) | (20.., _)),
            Feature::Fp64 => version >= (12, 60),
            Feature::Dpasw => matches!(version, (12, 55..=57)),
        }
    }

    /// A bit for each feature that it has.
    pub(super) fn feature_bits(self) -> u32 {
        let own = Feature::iter().filter(|feature| self.has(*feature));
        own.map(|feature| 1 << feature as u32).sum()
    }

    /// Those of `features` that this GPU does not have.
    pub fn lacks(self, features: &[Feature]) -> Vec<Feature> {
        let all = features.iter().copied();
        all.filter(|&feature| !self.has(feature)).collect()
    }
}

/// The text names no [`Feature`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("wanted one of the GPU features {all}, found `{0}`", all = Feature::iter().join(", "))]
pub struct ParseFeatureError(String);

impl FromStr for Feature {
    type Err = ParseFeatureError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_it = |feature: &Self| feature.to_string().eq_ignore_ascii_case(text.trim());
        let found = Self::iter().find(is_it);
        found.ok_or_else(|| ParseFeatureError(text.to_owned()))
    }
}
