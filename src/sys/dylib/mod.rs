//! Maps shared libraries into the process, for good.
//!
//! The SYCL runtime keeps pointers into a kernel library, and work may be in flight, so none is
//! ever unloaded.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::error::Error;
use std::path::Path;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

type Failure = Box<dyn Error>;

/// A loaded library. Its symbols are private, and all of its imports are bound.
pub struct Dylib(&'static libloading::Library);

impl Dylib {
    /// Loads exactly these bytes, whatever happens to their file later. `path` is that file's absolute path, from
    /// which the library finds others beside it.
    ///
    /// # Safety
    /// The library's initialisers run.
    pub unsafe fn load(bytes: &[u8], path: Option<&Path>) -> Result<Self, String> {
        let is_there = |path| std::fs::read(path).is_ok_and(|now| now == bytes);
        // SAFETY: the caller's condition.
        let library = unsafe {
            match path.filter(|&path| !system::is_loaded(path) && is_there(path)) {
                Some(path) => system::from_file(bytes, path),
                None => system::from_memory(bytes),
            }
        };
        match library {
            Ok(library) => Ok(Self(Box::leak(Box::new(library.into())))),
            Err(error) => Err(match error.source() {
                Some(cause) => format!("{error}: {cause}"),
                None => error.to_string(),
            }),
        }
    }

    /// The address of an exported function.
    pub fn function(&self, name: &str) -> Option<usize> {
        // SAFETY: the symbol is only turned into an address.
        let symbol = unsafe { self.0.get::<unsafe extern "C" fn()>(name.as_bytes()) };
        symbol.ok().map(|function| *function as usize)
    }
}
