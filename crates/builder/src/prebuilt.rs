//! Takes a library or SYCLBIN that was built before, in place of a build.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use tch_xpu_abi::library::{Container, LibraryFile};
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::syclbin::Syclbin;

use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};
use crate::files;
use crate::kernels::{Built, Kernels};
use crate::toolchain::SyclRuntime;

/// Copies `from` to `to`, once it is known that a program on this machine could load it.
pub(crate) fn take(kernels: &Kernels, env: &Env, from: &Path, to: &Path) -> Result<Built> {
    let from = env.cwd.join(from);
    let bytes = fs::read(&from).on("read", &from)?;
    let targets = match kernels.syclbin {
        Some(_) => Syclbin::parse(&bytes)
            .map(|_| Vec::new())
            .map_err(Error::from),
        None => vet(&bytes, env),
    };
    let targets = targets
        .map_err(|why| Error::Invalid(format!("{} cannot be embedded: {why}", from.display())))?;
    files::replace(to, &bytes)?;
    Ok(Built {
        targets,
        inputs: vec![from],
        ..Built::of_nothing(to)
    })
}

/// The library's targets.
fn vet(bytes: &[u8], env: &Env) -> Result<Vec<String>> {
    let file = LibraryFile::parse(bytes)?;
    let found = match file.images[0].container {
        Container::Elf => Host::Linux,
        Container::Pe => Host::Windows,
    };
    if found != env.host {
        return Err(Error::Invalid(format!(
            "wanted a library for {:?}, found one for {found:?}",
            env.host
        )));
    }
    for image in &file.images {
        Manifest::of(image).map_err(|error| Error::Invalid(error.to_string()))?;
    }
    // Without a runtime it is the build of tch-xpu that fails, if anything does.
    if let Ok(runtime) = SyclRuntime::find_for(env) {
        runtime.file.check_library(file.clone())?;
    }
    let targets = file.images.iter().flat_map(|image| image.targets.clone());
    Ok(targets.unique().collect())
}
