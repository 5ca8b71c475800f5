//! Has the OpenCL driver for the CPU work wherever `tch-xpu dist` or `tch-xpu setup` has put it.
//!
//! conda's OpenCL loader, ocl-icd, reads its drivers from a folder of the environment that it was
//! installed into, unless [`VENDOR_PATH`] names another. No other loader reads that variable.
//!
//! The driver takes its own folder from `/proc/self/maps`, up to the first white space, and then
//! lacks its files. No symbolic link hides that path, so it is loaded from a [`stand_in`].

use std::ffi::{CStr, OsStr};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const VENDOR_PATH: &str = "OPENCL_VENDOR_PATH";
/// For Khronos's loader.
const FILE_NAMES: &str = "OCL_ICD_FILENAMES";
const DRIVER: &str = "libintelocl.so";
/// `dist` makes this folder in `lib`, and puts [`ENTRY`] there if it has gathered ocl-icd.
const VENDORS: &str = "tch-xpu-vendors";
const ENTRY: &str = "intel-cpu.icd";

/// A program can change its environment safely only while it has one thread.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = register;

extern "C" fn register() {
    let set = |name, value: PathBuf| {
        // SAFETY: a program has not reached `main`. Python imports an extension under the lock that
        // also guards its own writes to the environment.
        unsafe { env::set_var(name, value) };
    };
    let (mut vendors, mut driver) = (None, None);
    if let Some(lib) = gathered() {
        let is_ocl_icd = lib.join(VENDORS).join(ENTRY).exists();
        let moved = has_space(&lib).then(|| stand_in(&lib).ok()).flatten();
        // `cpu_driver` may have named the one in `lib` already.
        let is_ours = |named| Path::new(&named) == lib.join(DRIVER);
        if is_ocl_icd {
            vendors = Some(moved.unwrap_or(lib.clone()).join(VENDORS));
        } else if env::var_os(FILE_NAMES).is_none_or(is_ours) {
            driver = moved.map(|dir| dir.join("lib").join(DRIVER));
        }
    } else if let Some(dir) = installed().filter(|dir| has_space(dir)) {
        vendors = stand_in(&dir).ok().map(|dir| dir.join(VENDORS));
    }
    if let Some(dir) = vendors.filter(|_| env::var_os(VENDOR_PATH).is_none()) {
        set(VENDOR_PATH, dir);
    }
    if let Some(driver) = driver {
        set(FILE_NAMES, driver);
    }
}

fn has_space(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    bytes.iter().any(u8::is_ascii_whitespace)
}

/// The folder of a gathered program's libraries.
fn gathered() -> Option<PathBuf> {
    let lib = env::current_exe().ok()?.ancestors().nth(2)?.join("lib");
    lib.join(VENDORS).is_dir().then_some(lib)
}

/// The driver's folder in the toolchain of `setup`, if the C++ library came from there.
fn installed() -> Option<PathBuf> {
    // SAFETY: the name is a C string, `Dl_info` is plain data, and `dladdr` fills it with the name
    // of a library that stays loaded.
    let library = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_get_globals".as_ptr());
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(symbol, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    let lib = Path::new(OsStr::from_bytes(library.to_bytes())).parent()?;
    let is_ours = lib.join("../.complete").exists();
    is_ours.then(|| lib.join("intel-ocl-cpu").canonicalize().ok())?
}

/// A private temporary folder whose `lib` has the driver of `dir` and links to all else there, and
/// whose [`VENDORS`] lists it. Later runs use it again, and add what has been cleaned away.
fn stand_in(dir: &Path) -> io::Result<PathBuf> {
    let driver = dir.join(DRIVER).canonicalize()?;
    let (state, mut hasher) = (driver.metadata()?, DefaultHasher::new());
    (dir, state.ino(), state.len(), state.modified()?).hash(&mut hasher);
    // SAFETY: it has no conditions.
    let user = unsafe { libc::geteuid() };
    let temporary = env::temp_dir().canonicalize().ok();
    let temporary = temporary.filter(|dir| !has_space(dir));
    let name = format!("tch-xpu-driver-{user}-{:x}", hasher.finish());
    let private = temporary.unwrap_or("/tmp".into()).join(name);
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(0o700).create(&private)?;
    let found = private.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }

    // Run paths lead one folder up, which must not be everyone's.
    let (own, vendors) = (private.join("lib"), private.join(VENDORS));
    fs::create_dir_all(&own)?;
    fs::create_dir_all(&vendors)?;
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name();
        if name != DRIVER && own.join(&name).symlink_metadata().is_err() {
            let linked = symlink(dir.join(&name), own.join(&name));
            linked.or_else(|_| own.join(&name).symlink_metadata().map(drop))?;
        }
    }
    if !own.join(DRIVER).exists() || !vendors.join(ENTRY).exists() {
        let aside = tempfile::tempdir_in(&private)?;
        let [copy, entry] = [DRIVER, ENTRY].map(|name| aside.path().join(name));
        fs::hard_link(&driver, &copy).or_else(|_| fs::copy(&driver, &copy).map(drop))?;
        fs::write(&entry, own.join(DRIVER).as_os_str().as_bytes())?;
        fs::rename(copy, own.join(DRIVER))?;
        fs::rename(entry, vendors.join(ENTRY))?;
    }
    Ok(private)
}
