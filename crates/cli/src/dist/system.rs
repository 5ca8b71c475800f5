//! The libraries of the machine itself: where they are, and which are never taken along.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// glibc works only with its own loader, whose path is fixed.
const GLIBC: &str = "ld-linux-x86-64 libBrokenLocale libanl libc libdl libm libmvec libpthread \
                     libresolv librt libutil";

/// A GPU's driver is built against the copies of its own machine, so another machine's could be too
/// old for it.
const WITH_DRIVER: &str = "libOpenCL libgcc_s libstdc++ libze_loader";

fn is_among(list: &str, name: &str) -> bool {
    let stem = name.split_once(".so").map_or(name, |(stem, _)| stem);
    list.split_whitespace().any(|listed| listed == stem)
}

pub fn is_glibc(name: &str) -> bool {
    is_among(GLIBC, name)
}

/// Whether the system's copy of this library stays behind.
pub fn stays(name: &str) -> bool {
    is_among(WITH_DRIVER, name)
}

/// Where the loader looks last: at what its cache lists, and then in the default folders.
pub fn candidates(name: &str) -> impl Iterator<Item = PathBuf> {
    static CACHE: LazyLock<String> = LazyLock::new(|| {
        let ask = |program| Command::new(program).arg("-p").output().ok();
        let output = ["/sbin/ldconfig", "ldconfig"].into_iter().find_map(ask);
        String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default()).into_owned()
    });
    // A line is `NAME (libc6,x86-64) => PATH`. One with `hwcap` is for some processors only.
    let cached = CACHE.lines().filter_map(move |line| {
        let (head, path) = line.split_once(" => ")?;
        let is_it = head.split_whitespace().next() == Some(name) && !head.contains("hwcap");
        is_it.then(|| path.into())
    });
    let defaults = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    cached.chain(defaults.map(|dir| PathBuf::from(dir).join(name)))
}
