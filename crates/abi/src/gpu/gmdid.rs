use std::fmt;
use std::str::FromStr;

use super::known::{ALSO_RUNS_ON, KNOWN_GPUS, KnownGpu};

/// The version of a GPU's graphics IP, such as 20.1.0. Machine code is compiled for one of these.
///
/// ```
/// # use tch_xpu_abi::gpu::Gmdid;
/// let battlemage: Gmdid = "20.1.0".parse()?;
/// let lunar_lake = Gmdid::new(20, 4, 4);
/// assert!(battlemage.runs_on(lunar_lake) && !lunar_lake.runs_on(battlemage));
/// # Ok::<(), tch_xpu_abi::gpu::ParseGmdidError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gmdid {
    /// The generation: 12 for Xe, 20 for Xe2, 30 for Xe3.
    pub architecture: u16,
    /// The product within the generation.
    pub release: u8,
    /// The stepping.
    pub revision: u8,
}

impl Gmdid {
    /// The id `architecture.release.revision`.
    pub const fn new(architecture: u16, release: u8, revision: u8) -> Self {
        Self {
            architecture,
            release,
            revision,
        }
    }

    /// Unpacks the number that Level Zero and OpenCL report as a device's IP version.
    pub const fn from_ip_version(version: u32) -> Self {
        Self::new(
            (version >> 22) as u16,
            (version >> 14) as u8,
            (version & 0x3f) as u8,
        )
    }

    /// The reverse of [`Self::from_ip_version`].
    pub const fn ip_version(self) -> u32 {
        (self.architecture as u32) << 22 | (self.release as u32) << 14 | self.revision as u32
    }

    /// Whether machine code compiled for `self` runs on `gpu`. The relation holds one way only.
    pub fn runs_on(self, gpu: Gmdid) -> bool {
        self == gpu || ALSO_RUNS_ON.contains(&(self, gpu))
    }

    /// The ids whose machine code this GPU runs, best first: its own, then the compatible ones.
    pub fn accepts(self) -> Vec<Gmdid> {
        let compatible = ALSO_RUNS_ON.iter().filter(|(_, gpu)| *gpu == self);
        std::iter::once(self)
            .chain(compatible.map(|(code, _)| *code))
            .collect()
    }

    /// The table's entry for this id, if there is one.
    pub fn known(self) -> Option<&'static KnownGpu> {
        KNOWN_GPUS.iter().find(|gpu| gpu.gmdid == self)
    }

    /// What to pass as a build target: ocloc's name where it is known, or else the id itself.
    pub fn target(self) -> String {
        self.known()
            .map_or_else(|| self.to_string(), |gpu| gpu.target.to_owned())
    }
}

impl fmt::Display for Gmdid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "{}.{}.{}",
            self.architecture, self.release, self.revision
        ))
    }
}

/// The text is not a [`Gmdid`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a GMDID, which is three numbers such as 20.1.0 (at most 1023.255.63)")]
pub struct ParseGmdidError(String);

impl FromStr for Gmdid {
    type Err = ParseGmdidError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |part: &str| {
            let digits = part.bytes().all(|byte| byte.is_ascii_digit());
            part.parse::<u16>().ok().filter(|_| digits)
        };
        match text.trim().split('.').map(number).collect::<Vec<_>>()[..] {
            [
                Some(architecture @ ..1024),
                Some(release @ ..256),
                Some(revision @ ..64),
            ] => Ok(Self::new(architecture, release as u8, revision as u8)),
            _ => Err(ParseGmdidError(text.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Gmdid {
        text.parse().unwrap()
    }

    #[test]
    fn unpacks_ip_versions() {
        // The first is the example in ocloc's help; the second is what it writes into bmg code.
        assert_eq!(Gmdid::from_ip_version(50_495_488), id("12.10.0"));
        assert_eq!(Gmdid::from_ip_version(0x0500_4000), id("20.1.0"));
        assert_eq!(Gmdid::from_ip_version(u32::MAX).to_string(), "1023.255.63");
    }

    #[test]
    fn refuses_what_is_no_id() {
        for text in [
            "", "bmg", "20.1", "20.1.0.0", "20.+1.0", "20.256.0", "20.1.64", "1024.0.0",
        ] {
            assert!(text.parse::<Gmdid>().is_err(), "{text}");
        }
        assert_eq!(id(" 30.00.004\n"), Gmdid::new(30, 0, 4));
    }

    #[test]
    fn compatibility_holds_one_way() {
        assert!(id("30.0.4").runs_on(id("30.1.0")));
        assert!(!id("30.1.0").runs_on(id("30.0.4")));
        assert!(!id("30.0.4").runs_on(id("30.0.0")));
        assert!(!id("20.1.0").runs_on(id("30.0.4")));
        assert_eq!(id("20.2.0").accepts(), [id("20.2.0"), id("20.1.0")]);
        assert_eq!(id("99.1.2").accepts(), [id("99.1.2")]);
    }
}
