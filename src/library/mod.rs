//! Opening a kernel library for a device.

mod registry;

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use tch_xpu_abi::library::{CodeFormat, Image, ImageKind, LibraryFile};
use tch_xpu_abi::manifest::ManifestError;
use tch_xpu_abi::profile;
use tch_xpu_abi::signature::{DeviceSignature, Signature};
use tch_xpu_abi::syclbin::spirv;

pub use registry::{exclusive_kernels, runtime};

use crate::device::Xpu;
use crate::error::{Error, LoadError, Result};
use crate::launch::{Backward, Checker, Export, Kernel};
use registry::Loaded;

/// What each file held when it was last opened for a device. To compare that is far quicker than to
/// vet it again.
static OPENED: Mutex<Vec<(Vec<u8>, Library)>> = Mutex::new(Vec::new());

/// A kernel library, loaded for one device. It stays in the process for good, and loading the same
/// contents again reuses it.
#[derive(Clone)]
pub struct Library {
    xpu: Xpu,
    name: String,
    targets: Vec<String>,
    loaded: &'static Loaded,
}

impl Library {
    /// Loads a library file: one from `tch-xpu build`, or any shared library of SYCL dispatchers.
    ///
    /// Before anything in it runs, it is refused if it has no code for the device, needs another
    /// SYCL runtime, or shares a SYCL kernel's name with a library that is loaded.
    ///
    /// # Safety
    /// Loading runs the library's initialisers.
    pub unsafe fn open(xpu: &Xpu, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let read = std::path::absolute(path).and_then(|path| Ok((std::fs::read(&path)?, path)));
        let (bytes, path) = read.map_err(|error| Error::load(&name, error))?;
        let opened = || OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let is_it =
            |it: &Self| it.name == name && it.xpu == *xpu && it.xpu.checks() == xpu.checks();
        if let Some((_, same)) = opened().iter().find(|(was, it)| is_it(it) && *was == bytes) {
            return Ok(same.clone());
        }
        // SAFETY: the caller's condition.
        let library = unsafe { Self::load(xpu, &name, &bytes, Some(&path), false) };
        let library = library.map_err(|why| Error::load(&name, why))?;
        let mut opened = opened();
        opened.retain(|(_, it)| it.name != name || it.xpu != *xpu);
        opened.push((bytes, library.clone()));
        Ok(library)
    }

    /// Like [`Self::open`], for a file's contents. Errors call the library `name`.
    ///
    /// # Safety
    /// Loading runs the library's initialisers.
    pub unsafe fn from_bytes(xpu: &Xpu, name: &str, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the caller's condition.
        unsafe { Self::load(xpu, name, bytes, None, false) }.map_err(|why| Error::load(name, why))
    }

    /// For a [host](crate::host) that has several copies of this crate. `bytes` is loaded from `path`, if
    /// it is there. `is_twin` says that another copy has loaded the same image for this device, so that
    /// the SYCL runtime knows its kernels already.
    ///
    /// # Safety
    /// As for [`Self::open`], and `is_twin` must be true only then.
    #[doc(hidden)]
    pub unsafe fn load(
        xpu: &Xpu,
        name: &str,
        bytes: &[u8],
        path: Option<&Path>,
        is_twin: bool,
    ) -> Result<Self, LoadError> {
        let file = LibraryFile::parse(bytes)?.for_runtime(registry::runtime()?)?;
        let image = file.select(xpu.wants())?;
        let runs_spirv = std::env::var_os("TCH_XPU_RUN_SPIRV").is_some_and(|value| value == "1");
        let plain = || file.images.iter().find(is_plain_spirv);
        let image = (runs_spirv && image.kind == ImageKind::Cpu)
            .then(plain)
            .flatten()
            .unwrap_or(image);
        if xpu.checks().is_some() && image.kind != ImageKind::Checked {
            return Err(LoadError::Unchecked(xpu.to_string()));
        }
        if let Some(folder) = std::env::var_os(profile::VARIABLE)
            && image.kind == ImageKind::Checked
        {
            // The profiler says so if the copy is missing.
            let copy = File::create_new(profile::library_of(folder.as_ref(), image.bytes));
            drop(copy.and_then(|mut copy| copy.write_all(bytes)));
        }
        // SAFETY: the caller's condition.
        let loaded = unsafe { registry::load(image, name, path.filter(|_| image.outer), is_twin) }?;
        let mut targets: Vec<_> = file.images.iter().flat_map(|i| i.targets.clone()).collect();
        targets.dedup();
        Ok(Self {
            xpu: xpu.clone(),
            name: name.to_owned(),
            targets,
            loaded,
        })
    }

    /// The kernel with this signature, such as `"fill(y: Out<f32, [n]>, n: i32, queue)"`. If the
    /// library's manifest describes the kernel, the two must agree.
    ///
    /// # Safety
    /// The signature must be true: the C function has these parameters, and whenever the extents
    /// and conditions hold, it accesses only these tensors, as declared, on the queue it is given.
    /// [`Kernel::launch`] is safe because of that.
    pub unsafe fn kernel(&self, signature: &str) -> Result<Kernel> {
        // SAFETY: the caller's condition.
        unsafe { self.kernel_with_backward(signature, None) }
    }

    /// Like [`Self::kernel`], with the signature of its backward kernel. A described one needs none.
    ///
    /// # Safety
    /// As for [`Self::kernel`], for both.
    pub unsafe fn kernel_with_backward(
        &self,
        signature: &str,
        backward: Option<&str>,
    ) -> Result<Kernel> {
        let mut kernel = self.bind(signature.parse()?)?;
        // Only tch's launches enter autograd's graph.
        let Some(name) = kernel
            .signature()
            .backward()
            .filter(|_| cfg!(feature = "tch"))
        else {
            return Ok(kernel);
        };
        let refusal = |why| Error::load(&self.name, ManifestError::Backward(why));
        let declared = backward.map(str::parse::<Signature>).transpose()?;
        let found = declared
            .filter(|it| it.name() == name)
            .or_else(|| self.loaded.manifest.get(name).cloned());
        let backward = found
            .ok_or_else(|| refusal(format!("the backward kernel `{name}` has no signature")))?;
        kernel.backward = Some(Arc::new(Backward {
            roles: kernel.signature().roles_of(&backward).map_err(refusal)?,
            kernel: self.bind(backward)?,
        }));
        Ok(kernel)
    }

    fn bind(&self, signature: Signature) -> Result<Kernel> {
        let (manifest, name) = (&self.loaded.manifest, signature.name());
        let confirms = |signature: &Signature| {
            manifest
                .confirms(signature)
                .map_err(|why| Error::load(&self.name, why))
        };
        let is_template = !signature.type_params().is_empty() && confirms(&signature)?;
        let instance = |(index, own): (usize, Signature)| {
            let (export, described, references) = match is_template {
                true => (
                    self.export(&registry::instance_name(name, index))?,
                    true,
                    manifest.references(name, index),
                ),
                false => (
                    self.export(own.name())?,
                    confirms(&own)?,
                    manifest.references(own.name(), 0),
                ),
            };
            let checker = self.checker(&[name, own.name()])?;
            Ok(
                Kernel::new(&self.xpu, own.clone(), export, described, checker)
                    .referring_to(references)
                    .tuned(self.loaded.digest),
            )
        };
        let instances = signature.instances().into_iter().enumerate().map(instance);
        Ok(Kernel::of_instances(
            signature.clone(),
            instances.collect::<Result<_>>()?,
        ))
    }

    /// A bundle's kernel, which this library's function `launcher` runs.
    pub(crate) fn launched_by(&self, launcher: &str, signature: DeviceSignature) -> Result<Kernel> {
        let export = self.export(launcher)?;
        let checker = self.checker(&[signature.dispatcher().name()])?;
        Ok(Kernel::launched(
            &self.xpu, signature, export, None, checker,
        ))
    }

    fn export(&self, name: &str) -> Result<&'static Export> {
        (self.loaded.export(name)).map_err(|error| Error::load(&self.name, error))
    }

    /// `None` unless the image is a checked one.
    fn checker(&self, names: &[&str]) -> Result<Option<Checker>> {
        let Some(image) = &self.loaded.checked_image else {
            return Ok(None);
        };
        let address = |name: &str| Some(self.loaded.export(name).ok()?.address);
        Checker::of(image, address, names, self.xpu.checks().unwrap_or_default())
    }

    /// The signatures of its described kernels.
    pub fn manifest(&self) -> &[Signature] {
        self.loaded.manifest.kernels()
    }

    /// Everything that the file was compiled for, such as `bmg`, `ptl-h` and `cpu`.
    pub fn targets(&self) -> &[String] {
        &self.targets
    }

    /// The device it was loaded for.
    pub fn xpu(&self) -> &Xpu {
        &self.xpu
    }
}

/// Whether it has SPIR-V and no ESIMD, so that OpenCL's CPU device can run all of it.
fn is_plain_spirv(image: &&Image<'_>) -> bool {
    let all = image.device_code.iter();
    let mut modules = all
        .filter(|code| code.format == CodeFormat::Spirv)
        .peekable();
    modules.peek().is_some()
        && modules.all(|code| spirv::read(code.bytes).is_ok_and(|it| !it.is_esimd))
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel library {} on {}", self.name, self.xpu)
    }
}
