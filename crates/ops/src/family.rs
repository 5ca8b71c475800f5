//! The embedded kernel libraries, each loaded for a device at its first use there.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tch_xpu::tch::Kind;
use tch_xpu::{Error, Kernel, Library, Result, Xpu};

/// The [`Family`] that the build script made of the folder `kernels/<name>`; the name in capitals.
macro_rules! family {
    ($name:literal) => {
        // SAFETY: each signature in the crate's sources is true of the dispatcher that it heads.
        unsafe {
            $crate::family::Family::new(
                $name,
                include_bytes!(env!(concat!("TCH_XPU_LIBRARY_", $name))),
            )
        }
    };
}
pub(crate) use family;

/// A device's kernels by name. Like their library, they stay for good.
type Kernels = &'static HashMap<String, Kernel>;

/// A library of described dispatchers. Their signatures come from its manifest, so each is written
/// once, beside its code.
pub(crate) struct Family {
    name: &'static str,
    bytes: &'static [u8],
    loaded: Mutex<Vec<(Xpu, Kernels)>>,
}

impl Family {
    /// # Safety
    /// `bytes` must be a kernel library whose manifest is true.
    pub(crate) const unsafe fn new(name: &'static str, bytes: &'static [u8]) -> Self {
        Self {
            name,
            bytes,
            loaded: Mutex::new(Vec::new()),
        }
    }

    /// The dispatcher `name` on `xpu`.
    pub(crate) fn kernel(&self, xpu: &Xpu, name: &str) -> Result<&'static Kernel> {
        let missing = || Error::invalid(name, format!("the library {} lacks it", self.name));
        self.on(xpu)?.get(name).ok_or_else(missing)
    }

    /// The dispatcher `{name}_{kind}`, such as `gelu_f16`. If there is none for `kind`, `op`'s
    /// error lists the kinds that there are.
    pub(crate) fn typed(
        &self,
        xpu: &Xpu,
        op: &str,
        name: &str,
        kind: Kind,
    ) -> Result<&'static Kernel> {
        let kernels = self.on(xpu)?;
        let find = |suffix: &str| kernels.get(&format!("{name}_{suffix}"));
        let suffix = SUFFIXES.iter().find(|(known, _)| *known == kind);
        suffix.and_then(|(_, suffix)| find(suffix)).ok_or_else(|| {
            let kinds = SUFFIXES.iter().filter(|(_, suffix)| find(suffix).is_some());
            let kinds: Vec<_> = kinds.map(|(kind, _)| kind).collect();
            Error::invalid(op, format!("wanted one of {kinds:?}, found {kind:?}"))
        })
    }

    fn on(&self, xpu: &Xpu) -> Result<Kernels> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, kernels)) = loaded.iter().find(|(device, _)| device == xpu) {
            return Ok(kernels);
        }
        // SAFETY: the condition of `new`.
        let library = unsafe { Library::from_bytes(xpu, self.name, self.bytes) }?;
        let mut kernels = HashMap::new();
        for signature in library.manifest() {
            // SAFETY: the condition of `new`.
            let kernel = unsafe { library.kernel(&signature.to_string()) }?;
            kernels.insert(signature.name().to_owned(), kernel);
        }
        let kernels = Box::leak(Box::new(kernels));
        loaded.push((xpu.clone(), kernels));
        Ok(kernels)
    }
}

/// How a dispatcher's name ends for each kind.
const SUFFIXES: [(Kind, &str); 7] = [
    (Kind::Float, "f32"),
    (Kind::Half, "f16"),
    (Kind::BFloat16, "bf16"),
    (Kind::Int, "i32"),
    (Kind::Int64, "i64"),
    (Kind::Uint8, "u8"),
    (Kind::Bool, "bool"),
];
