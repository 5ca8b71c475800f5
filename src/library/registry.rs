//! The images in this process, and which may join them.

use std::collections::{BTreeMap, HashSet};
use std::mem::transmute;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use sha2::{Digest, Sha256};
use tch_xpu_abi::library::{Image, ImageKind, Runtime};
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::symbol;

use crate::error::LoadError;
use crate::launch::Export;
use crate::sys::{self, dylib::Dylib};

/// What the executor's runtime exports to follow the work of a call.
const EXECUTOR: &str = "tch_xpu_call_v1";

static LOADED: Mutex<Vec<&Loaded>> = Mutex::new(Vec::new());

/// An image that is in the process.
pub(super) struct Loaded {
    pub manifest: Manifest,
    /// Its bytes, for their line tables, if it is a checked one.
    pub checked_image: Option<Vec<u8>>,
    name: String,
    dispatchers: Vec<String>,
    pub digest: [u8; 32],
    sycl_kernels: Vec<String>,
    exports: BTreeMap<String, Export>,
}

impl Loaded {
    /// Only the image's own functions count: the loader would also find `abs` or `random` in libc.
    pub fn export(&'static self, name: &str) -> Result<&'static Export, LoadError> {
        self.exports
            .get(name)
            .ok_or_else(|| LoadError::MissingSymbol {
                name: name.to_owned(),
                exports: self.dispatchers.clone(),
            })
    }
}

/// Loads an image, or finds it loaded. `path` is the file that it is, if it is one. `is_twin` says
/// that another copy of this crate has loaded the same image.
///
/// # Safety
/// The image's initialisers run.
pub(super) unsafe fn load(
    image: &Image<'_>,
    name: &str,
    path: Option<&Path>,
    is_twin: bool,
) -> Result<&'static Loaded, LoadError> {
    let digest = Sha256::digest(image.bytes).into();
    let mut all = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(same) = all.iter().find(|loaded| loaded.digest == digest) {
        return Ok(same);
    }
    image.check_runtime(runtime()?)?;
    let manifest = Manifest::of(image)?;
    if !is_twin && exclusive_kernels(image).next().is_some() {
        let known = sys::sycl::known_kernels().map_err(|why| LoadError::Loader(why.to_string()))?;
        let known = HashSet::<_>::from_iter(&known);
        if let Some(kernel) = exclusive_kernels(image)
            .find(|kernel| known.contains(kernel))
            .cloned()
        {
            let ours = all
                .iter()
                .find(|other| other.sycl_kernels.contains(&kernel));
            let other = ours
                .map_or(
                    "a library from elsewhere, such as a PyTorch extension",
                    |it| &it.name,
                )
                .to_owned();
            return Err(LoadError::KernelClash { kernel, other });
        }
    }

    // SAFETY: the caller's condition.
    let dylib = unsafe { Dylib::load(image.bytes, path) }.map_err(LoadError::Loader)?;
    let has_executor = image.exports.iter().any(|name| name == EXECUTOR);
    let executor = dylib
        .function(EXECUTOR)
        .filter(|_| has_executor)
        .unwrap_or_default();
    let export = |name: &String| Some((name.clone(), Export::new(dylib.function(name)?, executor)));
    let mut exports: BTreeMap<_, _> = image.exports.iter().filter_map(export).collect();
    for template in manifest
        .kernels()
        .iter()
        .filter(|it| !it.type_params().is_empty())
    {
        let Some(table) = exports.get(template.name()).map(|it| it.address) else {
            continue;
        };
        for index in 0..template.instances().len() {
            // SAFETY: `TCH_XPU_TEMPLATE` defines it so.
            let address =
                unsafe { transmute::<usize, extern "C" fn(u32) -> usize>(table)(index as u32) };
            exports.insert(
                instance_name(template.name(), index),
                Export::new(address, executor),
            );
        }
    }
    let loaded = Box::leak(Box::new(Loaded {
        manifest,
        checked_image: (image.kind == ImageKind::Checked).then(|| image.bytes.to_vec()),
        name: name.to_owned(),
        dispatchers: image.dispatchers().cloned().collect(),
        digest,
        sycl_kernels: image.sycl_kernels.clone(),
        exports,
    }));
    all.push(loaded);
    Ok(loaded)
}

/// What [`Loaded::export`] calls an instance of a described template.
pub(super) fn instance_name(template: &str, index: usize) -> String {
    format!("{template}<{index}>")
}

/// The SYCL runtime of this process, which each library must suit. It starts no device.
pub fn runtime() -> Result<&'static Runtime, LoadError> {
    static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
    sys::sycl::require_runtime().map_err(LoadError::Loader)?;
    let runtime = RUNTIME.get_or_init(|| {
        let path = sys::sycl::runtime_path()?;
        // The name alone gives the major version.
        Runtime::of(
            path.file_name()?.to_str()?,
            &std::fs::read(&path).unwrap_or_default(),
        )
    });
    let none = || LoadError::Loader("this process has no libsycl to compare with".into());
    runtime.as_ref().ok_or_else(none)
}

/// The SYCL kernels of `image` whose names no other library in the process may have.
pub fn exclusive_kernels<'a>(image: &'a Image<'_>) -> impl Iterator<Item = &'a String> {
    (image.sycl_kernels.iter()).filter(|kernel| !symbol::is_from_sycl_headers(kernel))
}
