//! From text to SPIR-V, with the runtime's compiler or with icpx.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::fs;
use std::sync::{Mutex, PoisonError};

use sha2::{Digest, Sha256};
use tch_xpu_abi::syclbin::{OWN, Properties, State, Syclbin, Value};

use super::cache::Key;
use super::{Bundle, BundleError, Code, Executable, Object};
use crate::kernel::{runtime, runtime_path};
use crate::sys::jit::Jit;
use crate::{Result, Xpu};

/// What logs and faults call the text.
pub(super) const FILE_NAME: &str = "source.cpp";
/// The property of a module with the options for a GPU's driver.
pub(super) const DRIVER_OPTIONS: &str = "driver options";
const DEPENDENCIES: &str = "-fsycl-allow-device-image-dependencies";
const NO_DEPENDENCIES: &str = "-fno-sycl-allow-device-image-dependencies";
/// The property set of a cache entry that lists the headers from disk: each a SHA-256 and a path.
const FILES_READ: &str = "tch-xpu/files";

/// The state of SYCL or ESIMD text, with its headers and options.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) text: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) options: Vec<String>,
    icpx: bool,
}

impl Bundle<Source> {
    /// C++20 source whose kernels are free functions:
    ///
    /// ```cpp
    /// #include <sycl/sycl.hpp>
    /// namespace ex = sycl::ext::oneapi::experimental;
    ///
    /// extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<1>)) void twice(float* x) {
    ///   x[sycl::ext::oneapi::this_work_item::get_nd_item<1>().get_global_id(0)] *= 2;
    /// }
    /// ```
    pub fn source(xpu: &Xpu, text: impl Into<String>) -> Self {
        let state = Source {
            text: text.into(),
            headers: BTreeMap::new(),
            options: Vec::new(),
            icpx: false,
        };
        let xpu = xpu.clone();
        Self { xpu, state }
    }

    /// Adds or replaces a header that exists only in memory, for `#include "name"`.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.state.headers.insert(name.into(), text.into());
        self
    }

    /// Adds one argument for the compiler, such as `-DTILE=16`, `-ffast-math` or `-XsdoubleGRF`.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.state.options.push(option.into());
        self
    }

    /// Has icpx compile it, even where the SYCL runtime's own compiler could.
    #[must_use]
    pub fn with_icpx(mut self) -> Self {
        self.state.icpx = true;
        self
    }

    /// Compiles it for linking. That implies `-fsycl-allow-device-image-dependencies`, which exports
    /// the `SYCL_EXTERNAL` functions, unless an option is `-fno-sycl-allow-device-image-dependencies`.
    pub fn compile(&self) -> Result<Bundle<Object>> {
        Ok(self.with(Object(self.state.compile(true)?.into())))
    }

    /// Compiles and links it alone.
    pub fn build(&self) -> Result<Bundle<Executable>> {
        Ok(self.with(Executable::link(&self.xpu, &[&self.state.compile(false)?])?))
    }
}

impl Source {
    /// The text and then the headers, each with its name.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.headers.iter().map(|(name, text)| (&**name, &**text));
        std::iter::once((FILE_NAME, &*self.text)).chain(headers)
    }

    pub(super) fn key(&self, kind: &str) -> Key {
        let paths = ["CPATH", "CPLUS_INCLUDE_PATH"].map(std::env::var_os);
        let setting = format!("{:?}", (&self.options, paths));
        let files = self.files().flat_map(|(name, text)| [name, text]);
        Key::new(kind, files.chain([&*setting]).map(str::as_bytes))
    }

    fn check(&self) -> Result<(), BundleError> {
        let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(['\\', ':']);
        let is_bad = |name: &&String| *name == FILE_NAME || !name.split('/').all(is_plain);
        if let Some(name) = self.headers.keys().find(is_bad) {
            return Err(BundleError::Invalid(format!(
                "wanted a header's name such as `a.hpp` or `dir/a.hpp`, and not `{FILE_NAME}`, \
                 found {name:?}"
            )));
        }
        let options = self.options.iter().map(|option| ("an option", &**option));
        let mut all = self.files().chain(options);
        match all.find(|(name, text)| name.contains('\0') || text.contains('\0')) {
            Some((name, _)) => Err(BundleError::Invalid(format!(
                "wanted text, found a NUL character in {}",
                name.escape_debug()
            ))),
            None => Ok(()),
        }
    }

    fn compile(&self, for_linking: bool) -> Result<Code, BundleError> {
        self.check()?;
        let mut options = self.options.iter().map(String::as_str);
        let chosen = options.rfind(|option| [DEPENDENCIES, NO_DEPENDENCIES].contains(option));
        let linkable = chosen.map_or(for_linking, |option| option == DEPENDENCIES);
        let (file, cached) = match self.icpx {
            true => self.compile_offline(linkable, "it was asked for")?,
            false => self.compile_in_process(linkable)?,
        };
        let name = FILE_NAME.to_owned();
        let log = file.properties.get(OWN, "log").map(Value::bytes);
        match file.units() {
            Ok(units) => Ok(Code {
                name,
                units,
                source: Some(self.clone()),
                log: String::from_utf8_lossy(log.unwrap_or_default()).into_owned(),
                cached,
            }),
            Err(reason) => Err(BundleError::Syclbin { name, reason }),
        }
    }

    #[cfg(not(feature = "icpx"))]
    fn compile_offline(&self, _: bool, why: &str) -> Result<(Syclbin, bool), BundleError> {
        Err(super::executable::no_icpx(why))
    }

    /// The code, and whether it came from the cache.
    fn compile_in_process(&self, linkable: bool) -> Result<(Syclbin, bool), BundleError> {
        static TURN: Mutex<()> = Mutex::new(());
        let key = self.key(["spirv", "spirv for linking"][usize::from(linkable)]);
        let stored = || Syclbin::parse(&key.read()?).ok().filter(is_current);
        if let Some(file) = stored() {
            return Ok((file, true));
        }
        let folder = runtime_path().unwrap_or_default().with_file_name("");
        let jit = match Jit::open(&folder, runtime().ok().and_then(|found| found.release)) {
            Ok(jit) => jit,
            Err(why) => return self.compile_offline(linkable, &why),
        };
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = stored() {
            return Ok((file, true));
        }

        // Without a list of the headers that it read, the result is not stored.
        let list = tempfile::NamedTempFile::new().ok();
        let list_path = list.as_ref().and_then(|list| list.path().to_str());
        let mut options = vec!["-std=c++20", "-fp-model=precise"];
        options.extend(linkable.then_some(DEPENDENCIES));
        if let Some(path) = list_path {
            options.extend(["-Xclang", "-header-include-file", "-Xclang", path]);
        }
        for option in &self.options {
            // The compiler would read these as MSVC's options.
            let is_level = ["-O0", "-O1", "-O2", "-O3"].contains(&&**option);
            options.extend(is_level.then_some("-Xclang"));
            options.push(option);
        }
        let c_text = |text: &str| CString::new(text).expect("`check` has refused NUL");
        let options: Vec<_> = options.into_iter().map(c_text).collect();
        let files = self
            .files()
            .map(|(name, text)| (c_text(name), c_text(text)));
        // SAFETY: this thread has the turn.
        let compiled = unsafe { jit.compile(&files.collect::<Vec<_>>(), &options) };
        let mut compiled = compiled.map_err(|log| BundleError::Compile {
            log: (log.split_once("Detailed information:\n"))
                .map_or(&*log, |(_, details)| details)
                .trim()
                .to_owned(),
        })?;

        let for_driver = Value::of_bytes(compiled.driver_options.as_bytes());
        for module in &mut compiled.modules {
            (module.properties).set(OWN, DRIVER_OPTIONS, for_driver.clone());
        }
        let mut file = Syclbin {
            state: State::Object,
            properties: Properties::default(),
            modules: compiled.modules,
        };
        (file.properties).set(OWN, "log", Value::of_bytes(compiled.log.as_bytes()));
        if let Some(list) = list_path.and_then(|path| fs::read_to_string(path).ok()) {
            note_files(&mut file, &list);
            key.write(&file.to_bytes());
        }
        Ok((file, false))
    }
}

/// Records the headers of `list` that are on disk. The compiler leaves out its own and the system's.
fn note_files(file: &mut Syclbin, list: &str) {
    for (index, path) in BTreeSet::from_iter(list.lines()).into_iter().enumerate() {
        if let Ok(contents) = fs::read(path) {
            let value = Value::of_bytes(&[&Sha256::digest(contents), path.as_bytes()].concat());
            file.properties.set(FILES_READ, &index.to_string(), value);
        }
    }
}

fn is_current(file: &Syclbin) -> bool {
    let is_same = |noted: &Value| {
        let (digest, path) = noted.bytes().split_at_checked(32)?;
        Some(*Sha256::digest(fs::read(str::from_utf8(path).ok()?).ok()?) == *digest)
    };
    (file.properties.entries(FILES_READ)).all(|(_, noted)| is_same(noted) == Some(true))
}
