//! What a build script adds to a build: where the library goes, and the lines cargo reads.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tch_xpu_abi::gpu::FORCE_GMDID;

use crate::env::{Env, Host};
use crate::error::{Error, Result};
use crate::kernels::{Built, Kernels};
use crate::pipeline::{self, Use};
use crate::toolchain::{Libtorch, SyclRuntime};
use crate::{files, outline, prebuilt, watch};

/// Replaces the targets of every build script, for those who build someone else's crate.
const TARGETS: &str = "TCH_XPU_TARGETS";

/// Set where documentation is built, with no toolchain.
const DOCS_RS: &str = "DOCS_RS";

/// The run path that `tch-xpu dist` writes over a program's own.
const SHIPPED: &str = "$ORIGIN/../lib";

/// Cargo reruns the script when one of these changes, or one of [`SyclRuntime::VARIABLES`].
const VARIABLES: &[&str] = &[
    DOCS_RS,
    TARGETS,
    "TCH_XPU_CHECK",
    "TCH_XPU_OCLOC",
    "TORCH_XPU_ARCH_LIST",
    FORCE_GMDID,
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "PATH",
];

impl Kernels {
    /// Builds the library from a build script, for `tch_xpu::kernels!` to embed.
    ///
    /// With `DOCS_RS` set it needs no toolchain: it compiles nothing, and the library is empty.
    ///
    /// # Panics
    ///
    /// If the build fails, with the compiler's whole output.
    #[track_caller]
    pub fn compile(&self) -> Built {
        match self.try_compile() {
            Ok(built) => built,
            Err(error) => panic!(
                "the kernel library `{}` did not build\n\n{error}\n",
                self.name
            ),
        }
    }

    /// [`compile`](Self::compile), with a failure as an `Err`.
    pub fn try_compile(&self) -> Result<Built> {
        let (built, lines) = build(self, self.environment())?;
        lines.iter().for_each(|line| println!("cargo:{line}"));
        Ok(built)
    }
}

pub(crate) fn build(kernels: &Kernels, env: Env) -> Result<(Built, Vec<String>)> {
    let name = &kernels.name;
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err(Error::Invalid(format!(
            "a library's name is letters, digits, _ and -, not `{name}`"
        )));
    }
    let out_dir = env.path("OUT_DIR").ok_or_else(|| {
        Error::Invalid(
            "OUT_DIR is not set: `compile` is for build scripts, `build_to` for other programs"
                .into(),
        )
    })?;
    let (product, path) = match kernels.syclbin {
        Some(_) => ("SYCLBIN", out_dir.join(format!("{name}.syclbin"))),
        None => ("LIBRARY", out_dir.join(env.host.library(name))),
    };
    let variable = name.to_uppercase().replace('-', "_");
    let variables = VARIABLES.iter().chain(SyclRuntime::VARIABLES);
    let mut lines = Vec::from_iter(variables.map(|name| format!("rerun-if-env-changed={name}")));
    let mut appearing = Vec::new();
    let built = if let Some(file) = &kernels.prebuilt {
        let mut built = prebuilt::take(kernels, &env, file, &path)?;
        built.warnings.extend(env.get(TARGETS).map(|_| {
            let targets = built.targets.join(", ");
            format!("{TARGETS} does not apply to `{name}`, which was built before for: {targets}")
        }));
        built
    } else if env.has(DOCS_RS) {
        let (built, signatures) = for_docs(kernels, &env, &path)?;
        lines.push(format!(
            "rustc-env=TCH_XPU_SIGNATURES_{variable}={signatures}"
        ));
        built
    } else {
        let built = compile(kernels, &env, &out_dir, &path)?;
        appearing = watch::paths(&built, &env, &out_dir.join(format!("{name}.absent")))?;
        built
    };

    // What the script itself generates is always newer than its start, and would rerun it forever.
    let watched = built
        .inputs
        .iter()
        .filter(|input| !input.starts_with(&out_dir));
    let watched = watched.chain(&appearing);
    lines.extend(watched.map(|input| format!("rerun-if-changed={}", input.display())));
    let warnings = built.warnings.iter().flat_map(|warning| warning.lines());
    lines.extend(warnings.map(|line| format!("warning={line}")));
    lines.push(format!(
        "rustc-env=TCH_XPU_{product}_{variable}={}",
        built.path.display()
    ));
    lines.extend(link_arguments(&env, env.paths("DEP_TCH_XPU_RPATH")));
    Ok((built, printable(lines)?))
}

fn compile(kernels: &Kernels, env: &Env, out_dir: &Path, path: &Path) -> Result<Built> {
    if let Some((target, host)) = env.text("TARGET").zip(env.text("HOST"))
        && target != host
    {
        return Err(Error::Invalid(format!(
            "kernels cannot be cross-compiled, here from {host} for {target}"
        )));
    }
    let mut kernels = kernels.clone();
    kernels.cpu_if_possible();
    kernels.compile_commands.get_or_insert_with(|| {
        let dir = dir_for_clangd(&env.cwd).unwrap_or_else(|| target_dir(out_dir));
        dir.join("compile_commands.json")
    });
    if let Some(list) = env.text(TARGETS) {
        kernels.targets = Some(vec![list]);
    }
    pipeline::build(&kernels, env.clone(), path, Use::Here)
}

/// An empty library, and the signatures that the sources show, with `;` between.
fn for_docs(kernels: &Kernels, env: &Env, path: &Path) -> Result<(Built, String)> {
    files::replace(path, b"")?;
    let (signatures, read) = outline::read(kernels, env, &path.with_extension("stubs"))?;
    let built = Built {
        inputs: Vec::from_iter(read),
        ..Built::of_nothing(path)
    };
    Ok((built, signatures.iter().join(";")))
}

/// Gives the crate's programs, tests and benchmarks a run path to libtorch and libsycl, from a build
/// script that compiles no kernels. [`Kernels::compile`] does the same.
///
/// Cargo does not pass a run path on to dependants, so each crate with a program needs its own.
///
/// # Panics
///
/// If the crate does not depend on tch-xpu itself, and libtorch or the SYCL runtime is not found.
#[track_caller]
pub fn run_path() {
    match run_path_in(&Env::current()) {
        Ok(lines) => lines.iter().for_each(|line| println!("cargo:{line}")),
        Err(error) => panic!("the run path is not known\n\n{error}\n"),
    }
}

pub(crate) fn run_path_in(env: &Env) -> Result<Vec<String>> {
    let mut dirs = env.paths("DEP_TCH_XPU_RPATH");
    if dirs.is_empty() && !env.has(DOCS_RS) {
        let runtime = SyclRuntime::find_for(env)?;
        dirs = vec![runtime.lib_dir, Libtorch::find_in(env)?.lib_dir];
    }
    let variables = SyclRuntime::VARIABLES.iter().chain(&[DOCS_RS]);
    let lines = variables.map(|name| format!("rerun-if-env-changed={name}"));
    printable(lines.chain(link_arguments(env, dirs)).collect())
}

fn link_arguments(env: &Env, mut dirs: Vec<PathBuf>) -> Vec<String> {
    if env.host == Host::Windows {
        return Vec::new();
    }
    // The text must leave room for the one that replaces it.
    if !dirs.is_empty() && dirs.iter().all(|dir| dir.as_os_str().len() < SHIPPED.len()) {
        dirs.push(SHIPPED.into());
    }
    // -Wl splits at commas.
    let arguments = dirs.iter().flat_map(|dir| match dir.display().to_string() {
        dir if dir.contains(',') => vec!["-Xlinker".to_owned(), format!("-rpath={dir}")],
        dir => vec![format!("-Wl,-rpath,{dir}")],
    });
    arguments
        .map(|argument| format!("rustc-link-arg={argument}"))
        .collect()
}

fn printable(lines: Vec<String>) -> Result<Vec<String>> {
    match lines.iter().find(|line| line.contains('\n')) {
        Some(line) => Err(Error::Invalid(format!(
            "cargo cannot be told of a path with a line break: {line:?}"
        ))),
        None => Ok(lines),
    }
}

/// The package's own `target`, if its `.clangd` looks there. In a workspace, or with
/// CARGO_TARGET_DIR, that is not cargo's. A package that cargo has fetched is never written to.
fn dir_for_clangd(package: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(package.join(".clangd")).ok()?;
    let is_target = settings.lines().any(|line| {
        let value = line.trim().strip_prefix("CompilationDatabase:");
        value.is_some_and(|value| value.trim().trim_matches(['"', '\'']) == "target")
    });
    let marks = [".cargo-ok", ".cargo-checksum.json", "Cargo.toml.orig"];
    let is_fetched = |dir: &Path| marks.iter().any(|mark| dir.join(mark).exists());
    (is_target && !package.ancestors().any(is_fetched)).then(|| package.join("target"))
}

/// OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. In any other layout, it is all that is ours.
fn target_dir(out_dir: &Path) -> PathBuf {
    let usual = out_dir
        .ancestors()
        .nth(2)
        .is_some_and(|dir| dir.ends_with("build"));
    out_dir
        .ancestors()
        .nth(4)
        .filter(|_| usual)
        .unwrap_or(out_dir)
        .to_owned()
}
