//! Compiles SYCL source at run time, loads SYCLBIN files, and links the two.
//!
//! ```no_run
//! use tch_xpu::bundle::{Bundle, Object};
//!
//! # let (xpu, text) = (tch_xpu::Xpu::cpu()?, "");
//! let source = Bundle::source(&xpu, text).option("-DTILE=16").compile()?;
//! // SAFETY: a compiler wrote the file.
//! let file = unsafe { Bundle::<Object>::open(&xpu, "activations.syclbin") }?;
//! let linked = source.link([&file])?;
//! // SAFETY: the kernel has these parameters, and work-item `i` uses element `i` alone.
//! let gelu = unsafe { linked.kernel("gelu(x: In<f32, [..n]>, y: Out<f32, [..n]>) over [n]") }?;
//! # Ok::<(), tch_xpu::Error>(())
//! ```
//!
//! | State | Comes from | Becomes |
//! |---|---|---|
//! | [`Source`] | text | an object with `compile`, an executable with `build` |
//! | [`Input`] | a SYCLBIN | the same |
//! | [`Object`] | a SYCLBIN, or `compile` | an executable with `link` |
//! | [`Executable`] | a SYCLBIN, `build` or `link` | a [`Kernel`](crate::Kernel) with `kernel` |
//!
//! Only an executable has kernels, and only objects link:
//!
//! ```compile_fail,E0599
//! # let xpu = tch_xpu::Xpu::cpu().unwrap();
//! tch_xpu::bundle::Bundle::source(&xpu, "").link([]);
//! ```
//!
//! `docs/rust/bundles.md` is the manual.

mod executable;
#[cfg(feature = "icpx")]
mod icpx;
#[cfg(target_os = "linux")]
mod jit;
mod link;
mod program;
mod source;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tch_xpu_abi::syclbin::{State, Syclbin, Unit};
use tch_xpu_abi::symbol;

pub use crate::error::BundleError;
pub use executable::{Backend, Executable};
pub use source::Source;

use crate::device::Xpu;
use crate::error::Result;

/// Device code for one device, in the state `S`. The [module](self) has the states.
#[derive(Clone)]
pub struct Bundle<S> {
    xpu: Xpu,
    state: S,
}

/// The state of a SYCLBIN that is still to be compiled.
#[derive(Clone, Debug)]
pub struct Input(Arc<Code>);

/// The state of code that can be linked.
#[derive(Clone, Debug)]
pub struct Object(Arc<Code>);

/// The states that a SYCLBIN can have: [`Input`], [`Object`] and [`Executable`].
pub trait Stored: sealed::Stored {}

impl<S: sealed::Stored> Stored for S {}

use sealed::Code;
mod sealed {
    use super::*;

    /// What a compiler made of one source or file.
    #[derive(Debug)]
    pub struct Code {
        /// For messages.
        pub name: String,
        pub units: Vec<Unit>,
        /// The CPU executor needs the text.
        pub source: Option<Source>,
        pub log: String,
        /// Whether no compiler had to run.
        pub cached: bool,
    }

    pub trait Stored: Sized {
        const STATE: State;
        fn of(xpu: &Xpu, code: Code) -> Result<Self>;
    }

    impl Stored for Input {
        const STATE: State = State::Input;
        fn of(_: &Xpu, code: Code) -> Result<Self> {
            Ok(Self(code.into()))
        }
    }

    impl Stored for Object {
        const STATE: State = State::Object;
        fn of(_: &Xpu, code: Code) -> Result<Self> {
            Ok(Self(code.into()))
        }
    }

    impl Stored for Executable {
        const STATE: State = State::Executable;
        fn of(xpu: &Xpu, code: Code) -> Result<Self> {
            Self::link(xpu, &[&code])
        }
    }
}

impl<S> Bundle<S> {
    /// The device it is for.
    pub fn xpu(&self) -> &Xpu {
        &self.xpu
    }

    fn with<T>(&self, state: T) -> Bundle<T> {
        let xpu = self.xpu.clone();
        Bundle { xpu, state }
    }
}

impl<S: Stored> Bundle<S> {
    /// Reads a SYCLBIN file, which must be in the state `S`.
    ///
    /// # Safety
    /// The code in it must be as a compiler wrote it, since drivers do not check it. Any accident
    /// to a file from `tch-xpu-build` is found here, by its checksum; in other files, only damage to
    /// the structure is.
    pub unsafe fn open(xpu: &Xpu, path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        // Reading a pipe or a device might never end.
        let read = std::fs::metadata(path).and_then(|found| match found.is_file() {
            true => std::fs::read(path),
            false => Err(std::io::Error::other("it is not a file")),
        });
        match read {
            // SAFETY: the caller's condition.
            Ok(bytes) => unsafe { Self::from_bytes(xpu, &name, &bytes) },
            Err(cause) => Err(BundleError::Io { name, cause }.into()),
        }
    }

    /// Like [`Self::open`], for a file's contents. Errors call the bundle `name`.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn from_bytes(xpu: &Xpu, name: &str, bytes: &[u8]) -> Result<Self> {
        let name = name.to_owned();
        let (found, units) = match Syclbin::parse(bytes).and_then(|f| Ok((f.state, f.units()?))) {
            Ok(read) => read,
            Err(reason) => return Err(BundleError::Syclbin { name, reason }.into()),
        };
        let wanted = S::STATE;
        if found != wanted {
            return Err(BundleError::State {
                name,
                wanted,
                found,
            }
            .into());
        }
        let code = Code {
            name,
            units,
            source: None,
            log: String::new(),
            cached: true,
        };
        let (xpu, state) = (xpu.clone(), S::of(xpu, code)?);
        Ok(Self { xpu, state })
    }
}

impl Bundle<Input> {
    /// The same code as an object. It cannot fail: the driver sees the code only once it is linked.
    pub fn compile(&self) -> Bundle<Object> {
        self.with(Object(self.state.0.clone()))
    }

    /// Compiles and links it alone.
    pub fn build(&self) -> Result<Bundle<Executable>> {
        self.compile().link([])
    }
}

impl Bundle<Object> {
    /// Links it with other objects for the same device, in any order. The result has the kernels of
    /// them all.
    pub fn link<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Bundle<Executable>> {
        let mut all = vec![&*self.state.0];
        for other in others {
            if other.xpu != self.xpu {
                let (wanted, found) = (self.xpu.to_string(), other.xpu.to_string());
                return Err(BundleError::Devices { wanted, found }.into());
            }
            all.push(&other.state.0);
        }
        Ok(self.with(Executable::link(&self.xpu, &all)?))
    }

    /// The C++ names of its kernels, sorted.
    pub fn kernel_names(&self) -> Vec<String> {
        let kernels = self.state.0.units.iter().flat_map(|unit| &unit.kernels);
        sorted(kernels.map(|kernel| kernel.name.clone()))
    }

    /// The functions that it offers to other objects, such as `twice(int)`, sorted.
    pub fn exports(&self) -> Vec<String> {
        let symbols = self.state.0.units.iter().flat_map(|unit| &unit.exports);
        let symbols = symbols.filter(|name| !symbol::is_built_in(name));
        sorted(symbols.map(|name| symbol::demangle(name)))
    }

    /// The functions that other objects must supply, sorted.
    pub fn imports(&self) -> Vec<String> {
        let (units, own) = (&self.state.0.units, self.exports());
        let symbols = units.iter().flat_map(|unit| &unit.imports);
        let symbols = symbols.filter(|name| !symbol::is_built_in(name));
        let names = symbols.map(|name| symbol::demangle(name));
        sorted(names.filter(|name| !own.contains(name)))
    }

    /// The compiler's warnings, also when the code came from the cache.
    pub fn log(&self) -> &str {
        &self.state.0.log
    }
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    Vec::from_iter(names.collect::<BTreeSet<_>>())
}

impl<S: fmt::Debug> fmt::Debug for Bundle<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on {}", self.state, self.xpu)
    }
}
