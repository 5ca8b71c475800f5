//! A library file: vetted at once, and loaded for each device at its first launch there.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tch_xpu::checked::Checks;
use tch_xpu::host::{exclusive_kernels, runtime};
use tch_xpu::{Error, LoadError, Signature, Xpu};
use tch_xpu_abi::library::LibraryFile;
use tch_xpu_abi::manifest::Manifest;

use crate::torch;

#[pyclass(frozen)]
pub struct Library {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The options that are added to those of the variable, if it is checked.
    check: Option<String>,
    manifest: Manifest,
    exports: Vec<String>,
    #[pyo3(get)]
    targets: Vec<String>,
}

#[pymethods]
impl Library {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, check: Option<String>) -> torch::Result<Self> {
        Checks::default().with_list(check.as_deref().unwrap_or_default())?;
        let read = || {
            let bytes = std::fs::read(&path)?;
            let file = images(&bytes)?;
            // All images come from the same sources.
            let outer = &file.images[0];
            let mut targets: Vec<_> = file.images.iter().flat_map(|i| i.targets.clone()).collect();
            targets.dedup();
            Ok(Self {
                manifest: Manifest::of(outer)?,
                exports: outer.dispatchers().cloned().collect(),
                path: path.clone(),
                targets,
                bytes,
                check,
            })
        };
        py.detach(read)
            .map_err(|why: LoadError| Error::load(path.display(), why).into())
    }

    #[getter]
    fn signatures(&self) -> Vec<String> {
        let kernels = self.manifest.kernels().iter();
        kernels.map(ToString::to_string).collect()
    }
}

impl Library {
    /// Reads a signature, or the name of a described kernel, and compares it with the file.
    pub fn signature(&self, text: &str) -> Result<Signature, Error> {
        if let Some(described) = self.manifest.get(text.trim()) {
            return Ok(described.clone());
        }
        let signature: Signature = text.parse()?;
        let mut names = self.manifest.exports_for(&signature).into_iter();
        if let Some(name) = names.find(|name| !self.exports.contains(name)) {
            let exports = self.exports.clone();
            return Err(self.refusal(LoadError::MissingSymbol { name, exports }));
        }
        let confirmed = self.manifest.confirms(&signature);
        confirmed.map_err(|why| self.refusal(why))?;
        Ok(signature)
    }

    fn refusal(&self, reason: impl Into<LoadError>) -> Error {
        Error::load(self.path.display(), reason)
    }

    /// Loads a kernel for `xpu`.
    pub fn load(
        &self,
        module: &Bound<'_, PyModule>,
        mut xpu: Xpu,
        signature: &Signature,
    ) -> torch::Result<tch_xpu::Kernel> {
        if let Some(list) = &self.check {
            xpu = xpu.checked(Checks::of_variable()?.with_list(list)?);
        }
        let py = module.py();
        let file = images(&self.bytes).map_err(|why| self.refusal(why))?;
        let image = file.select(xpu.wants()).map_err(|why| self.refusal(why))?;
        let name = self.path.display().to_string();

        // Each wheel has its own copy of this extension, and they share one SYCL runtime.
        let kernels: Vec<_> = exclusive_kernels(image).collect();
        let claim = (&name, PyBytes::new(py, image.bytes), kernels);
        let (claimed, clash): (Vec<String>, Option<(String, String)>) =
            module.call_method1("claim_kernels", claim)?.extract()?;
        if let Some((kernel, other)) = clash {
            return Err(self
                .refusal(LoadError::KernelClash { kernel, other })
                .into());
        }
        // SAFETY: whoever names a library from Python vouches for it, as with `ctypes`.
        let loaded = py.detach(|| unsafe {
            tch_xpu::Library::load(
                &xpu,
                &name,
                &self.bytes,
                Some(&self.path),
                claimed.is_empty(),
            )
        });
        if loaded.is_err() {
            module.call_method1("release_kernels", (claimed,))?;
        }
        // SAFETY: and for the signature.
        Ok(unsafe {
            loaded
                .map_err(|why| self.refusal(why))?
                .kernel(&signature.to_string())
        }?)
    }
}

/// Those that this process can load.
fn images(bytes: &[u8]) -> Result<LibraryFile<'_>, LoadError> {
    Ok(LibraryFile::parse(bytes)?.for_runtime(runtime()?)?)
}
