//! From text to SPIR-V, with the runtime's compiler or with icpx.

use std::collections::BTreeMap;

use tch_xpu_abi::gpu::Math;
use tch_xpu_abi::syclbin::{self, DRIVER_OPTIONS, LOG, OWN};

use super::{Bundle, BundleError, Code, Executable, Object};
use crate::device::Xpu;
use crate::error::Result;
use crate::store::{BUNDLES, Key};

/// What logs and faults call the text.
pub(super) const FILE_NAME: &str = "source.cpp";
pub(super) const DEPENDENCIES: &str = "-fsycl-allow-device-image-dependencies";
const NO_DEPENDENCIES: &str = "-fno-sycl-allow-device-image-dependencies";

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
        let paths = tch_xpu_abi::headers::VARIABLES.map(std::env::var_os);
        let setting = format!("{:?}", (&self.options, paths));
        let files = self.files().flat_map(|(name, text)| [name, text]);
        Key::new(&BUNDLES, kind, files.chain([&*setting]).map(str::as_bytes))
    }

    pub(super) fn math(&self) -> Math {
        Math::Exact.after(&self.options)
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
        let (mut file, cached) = match self.icpx {
            true => self.compile_offline(linkable, "it was asked for")?,
            false => self.compile_with_jit(linkable)?,
        };
        // Either compiler has left there only what `-Xs` options ask for.
        for module in &mut file.modules {
            let own = self.math().driver_option().unwrap_or_default().as_bytes();
            let asked = module.properties.get(OWN, DRIVER_OPTIONS);
            let all = [own, asked.map_or(&[], syclbin::Value::bytes)].join(&b' ');
            let all = syclbin::Value::of_bytes(all.trim_ascii());
            module.properties.set(OWN, DRIVER_OPTIONS, all);
        }
        let name = FILE_NAME.to_owned();
        let log = file.properties.get(OWN, LOG).map(syclbin::Value::bytes);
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
    pub(super) fn compile_offline(
        &self,
        _: bool,
        why: &str,
    ) -> Result<(syclbin::Syclbin, bool), BundleError> {
        Err(super::executable::no_icpx(why))
    }

    #[cfg(not(target_os = "linux"))]
    fn compile_with_jit(&self, linkable: bool) -> Result<(syclbin::Syclbin, bool), BundleError> {
        let why = match crate::library::runtime() {
            Ok(runtime) => format!("the compiler of {} is used only on Linux", runtime.version),
            Err(error) => error.to_string(),
        };
        self.compile_offline(linkable, &why)
    }
}
