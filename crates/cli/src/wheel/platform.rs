//! The platform tag that a wheel's binaries earn.

use tch_xpu_abi::library::{Container, Image};

/// Each `manylinux_2_N` from that of PyTorch's own wheels on, with the last number of the newest
/// `GLIBCXX_3.4.x` and `CXXABI_1.3.x` that it promises.
const POLICIES: [(u32, u32, u32); 5] = [
    (28, 24, 11),
    (31, 28, 12),
    (34, 29, 13),
    (35, 30, 13),
    (39, 33, 15),
];

/// What every such system has, and libsycl, which has to be PyTorch's own.
const PROVIDED: [&str; 9] = [
    "ld-linux-x86-64",
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libpthread",
    "librt",
    "libstdc++",
    "libsycl",
];

/// Whether it is one of PyTorch's libraries, which `import torch` loads.
pub fn is_of_torch(library: &str) -> bool {
    let name = library.strip_prefix("lib").unwrap_or(library);
    let name = name.split('.').next().unwrap_or(name);
    matches!(name.split('_').next(), Some("torch" | "c10"))
}

pub fn tag<'a>(images: impl Iterator<Item = &'a Image<'a>>) -> String {
    let (mut glibc, mut glibcxx, mut cxxabi) = (0, 0, 0);
    for image in images {
        if image.container == Container::Pe {
            return "win_amd64".to_owned();
        }
        let is_provided = |name: &&String| {
            PROVIDED.contains(&name.split(".so").next().unwrap_or(name))
                || (is_extension(image) && is_of_torch(name))
        };
        if let Some(other) = image.needed.iter().find(|name| !is_provided(name)) {
            eprintln!(
                "warning: the kernels need {other}, which the wheel does not hold, so it is no manylinux wheel"
            );
            return "linux_x86_64".to_owned();
        }
        // All of its strings, so that those of the kernel libraries that a crate embeds count too.
        for name in image.bytes.split(|byte| *byte == 0) {
            let number = |prefix: &str| {
                let rest = str::from_utf8(name).ok()?.strip_prefix(prefix)?;
                rest.split('.').next()?.parse::<u32>().ok()
            };
            glibc = glibc.max(number("GLIBC_2.").unwrap_or(0));
            glibcxx = glibcxx.max(number("GLIBCXX_3.4.").unwrap_or(0));
            cxxabi = cxxabi.max(number("CXXABI_1.3.").unwrap_or(0));
        }
    }
    let policy = POLICIES
        .iter()
        .find(|policy| glibcxx <= policy.1 && cxxabi <= policy.2);
    match policy {
        Some((least, ..)) => format!("manylinux_2_{}_x86_64", glibc.max(*least)),
        None => "linux_x86_64".to_owned(),
    }
}

fn is_extension(image: &Image<'_>) -> bool {
    image.exports.iter().any(|name| name.starts_with("PyInit_"))
}
