//! Finds icpx, ocloc, the SYCL runtime and libtorch, and checks that they go together.
//!
//! No `setvars` script is needed or run. `docs/kernels/building.md` lists the places that are searched.

mod compiler;
mod installation;
mod libtorch;
pub(crate) mod msvc;
mod ocloc;
mod runtime;
mod tch;

use std::path::{Path, PathBuf};

pub use compiler::Compiler;
pub use installation::{Installation, Part};
pub use libtorch::Libtorch;
pub use ocloc::Ocloc;
pub use runtime::{RuntimeFile, SyclRuntime};
pub use tch::Tch;

use crate::env::{Env, Host};
use crate::error::{Error, Result};
use crate::files;

/// The folder of the MSVC tools that a build would use; `None` anywhere but on Windows.
pub fn msvc_tools() -> Result<Option<PathBuf>> {
    let env = Env::current();
    (env.host == Host::Windows)
        .then(|| msvc::find(&env))
        .transpose()
}

/// The program that `variable` names by path or by a name on PATH, if it is set.
fn overridden(env: &Env, variable: &str) -> Result<Option<PathBuf>> {
    let named = env.get(variable).map(Path::new);
    named.map(|name| program(env, variable, name)).transpose()
}

/// The program `name`, which is in `variable`.
fn program(env: &Env, variable: &str, name: &Path) -> Result<PathBuf> {
    let by_path = Some(env.cwd.join(name)).filter(|path| path.is_file());
    let value = name.to_string_lossy();
    let found = by_path.or_else(|| env.find_program(&value, env.paths("PATH")));
    found.ok_or_else(|| {
        Error::toolchain(
            format!("{variable} has `{value}`, which is no program"),
            format!("set {variable} to the program's full path, or unset it"),
        )
    })
}

/// Folders that may have `component`'s programs under `bin`, best first.
fn prefixes(env: &Env, component: &str) -> Vec<PathBuf> {
    let named = env
        .path("ONEAPI_ROOT")
        .into_iter()
        .flat_map(|root| versions(root, component));
    let defaults = match env.host {
        Host::Linux => [
            Some(env.system_root.join("opt/intel/oneapi")),
            env.path("HOME").map(|home| home.join("intel/oneapi")),
        ],
        Host::Windows => ["ProgramFiles(x86)", "ProgramFiles"]
            .map(|name| env.path(name).map(|dir| dir.join("Intel").join("oneAPI"))),
    };
    let defaults = defaults
        .into_iter()
        .flatten()
        .flat_map(|root| versions(root, component));
    // conda's libtorch is its whole prefix, which may hold the compiler too.
    let environments = ["CONDA_PREFIX", "VIRTUAL_ENV", "LIBTORCH"].map(|name| env.path(name));
    let environments = environments
        .into_iter()
        .flatten()
        .map(|prefix| native_prefix(env, prefix));
    env.path("CMPLR_ROOT")
        .into_iter()
        .chain(named)
        .chain(environments)
        .chain(defaults)
        .chain(Part::Environment.installed(env))
        .collect()
}

/// Where conda and pip put native programs and libraries within an environment.
fn native_prefix(env: &Env, prefix: PathBuf) -> PathBuf {
    match env.host {
        Host::Linux => prefix,
        Host::Windows => prefix.join("Library"),
    }
}

/// A component's folders in a oneAPI installation: `latest`, then the newest first.
fn versions(root: PathBuf, component: &str) -> Vec<PathBuf> {
    let mut dirs = files::list(&root.join(component));
    dirs.sort_by_cached_key(|dir| {
        let name = files::name(dir);
        let numbers: Vec<u32> = name
            .split('.')
            .filter_map(|part| part.parse().ok())
            .collect();
        std::cmp::Reverse((name == "latest", numbers))
    });
    // In the unified layout, every component is in the root's own `bin`.
    dirs.push(root);
    dirs
}
