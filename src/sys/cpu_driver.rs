//! Has SYCL find the OpenCL driver for the CPU that pip installs beside it.
//!
//! An OpenCL loader takes its drivers from the `.icd` files of one folder and from [`VARIABLE`],
//! once, when anything first asks for a device. pip's `intel-opencl-rt` writes to neither.

use std::path::PathBuf;

const VARIABLE: &str = "OCL_ICD_FILENAMES";
const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const DRIVER: &str = "libintelocl.so";

/// What to do when SYCL has no CPU device.
pub fn cure() -> String {
    if let Some(selector) = std::env::var(SELECTOR).ok().filter(|it| !allows_cpu(it)) {
        return format!(
            "{SELECTOR}={selector} hides SYCL's CPU device; unset it, or let it allow \
             `opencl:cpu`, as in \"level_zero:0;opencl:cpu\""
        );
    }
    let step = match installed() {
        Some(driver) => format!("start the program with {VARIABLE}={}", driver.display()),
        None => "install intel-opencl-rt of the SYCL runtime's release".to_owned(),
    };
    format!("if SYCL has no CPU device, {step}")
}

/// A selector is terms such as `opencl:cpu,gpu` or `!*:cpu`, with `;` between. A device that is given
/// by its number need not be the CPU.
fn allows_cpu(selector: &str) -> bool {
    let selector = selector.to_lowercase();
    let terms = selector
        .split(';')
        .map(str::trim)
        .filter(|it| !it.is_empty());
    let (refusing, accepting): (Vec<_>, Vec<_>) = terms.partition(|term| term.starts_with('!'));
    let covers = |term: &&str| {
        let (backend, devices) = term
            .trim_start_matches('!')
            .split_once(':')
            .unwrap_or_default();
        ["*", "opencl"].contains(&backend)
            && devices.split(',').any(|it| ["*", "cpu"].contains(&it))
    };
    !refusing.iter().any(covers) && (accepting.is_empty() || accepting.iter().any(covers))
}

/// The driver in the folder of this process's SYCL runtime.
fn installed() -> Option<PathBuf> {
    let runtime = super::sycl::runtime_path()?;
    let driver = runtime.parent()?.canonicalize().ok()?.join(DRIVER);
    driver.is_file().then_some(driver)
}

#[cfg(target_os = "linux")]
mod at_load {
    use std::path::Path;
    use std::{env, fs};

    use super::{DRIVER, VARIABLE, installed};

    /// PyTorch asks for devices long before the executor does, and a program can change its
    /// environment safely only while it has one thread.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = register;

    extern "C" fn register() {
        let is_set = |name| env::var_os(name).is_some();
        let is_chosen = [VARIABLE, "OCL_ICD_VENDORS"].into_iter().any(is_set);
        if let Some(driver) = installed().filter(|_| !is_chosen && !is_on_system()) {
            // SAFETY: a program has not reached `main`. Python imports an extension under the lock
            // that also guards its own writes to the environment.
            unsafe { env::set_var(VARIABLE, driver) };
        }
    }

    /// Whether the loader finds some copy of the driver by itself.
    fn is_on_system() -> bool {
        let files = fs::read_dir("/etc/OpenCL/vendors").into_iter().flatten();
        let files = files.flatten().map(|file| file.path());
        let files = files.filter(|path| path.extension().is_some_and(|end| end == "icd"));
        let mut texts = files.filter_map(|path| fs::read_to_string(path).ok());
        texts.any(|text| text.contains(DRIVER) && Path::new(text.trim()).exists())
    }
}
