//! Where compiled code is kept.

use std::path::{Path, PathBuf};

/// The variable that chooses the folder.
pub const VARIABLE: &str = "TCH_XPU_CACHE";

/// The build's folder in the [`root`].
pub const BUILDS: &str = "build-1";

/// Where the build, whose folder is `builds`, keeps the source with this digest, for the reports of
/// checked mode to quote. A library holds no source, since it may be shipped.
pub fn source_copy(builds: &Path, digest: &str) -> PathBuf {
    builds.join("files").join(digest).join("source")
}

/// The folder that holds all of tch-xpu's caches: [`VARIABLE`], or else `tch-xpu` in the user's
/// cache folder. `path_in` gives the value of an environment variable that is set and not empty.
pub fn root(windows: bool, path_in: impl Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
    let user = || match windows {
        true => path_in("LOCALAPPDATA"),
        false => path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache"))),
    };
    path_in(VARIABLE).or_else(|| Some(user()?.join("tch-xpu")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_variable_counts() {
        let all = [VARIABLE, "LOCALAPPDATA", "XDG_CACHE_HOME", "HOME"];
        for (windows, unset, wanted) in [
            (false, 0, Some(VARIABLE)),
            (true, 0, Some(VARIABLE)),
            (true, 1, Some("LOCALAPPDATA/tch-xpu")),
            (true, 2, None),
            (false, 1, Some("XDG_CACHE_HOME/tch-xpu")),
            (false, 3, Some("HOME/.cache/tch-xpu")),
            (false, 4, None),
        ] {
            let path_in = |name: &str| all[unset..].contains(&name).then(|| name.into());
            assert_eq!(root(windows, path_in), wanted.map(PathBuf::from));
        }
    }
}
