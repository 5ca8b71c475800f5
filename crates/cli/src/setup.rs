//! `tch-xpu setup` and `tch-xpu env`

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tch_xpu_build::toolchain::{Installation, Libtorch, Ocloc, Part};

/// The file of a crate from which cargo takes variables for its builds.
pub const CARGO_CONFIG: &str = ".cargo/config.toml";

pub fn run(out: &mut impl Write) -> anyhow::Result<()> {
    let environment = Installation::of(Part::Environment)?;
    // A path with a colon could be in no run path.
    text_of(&environment.dir)?;
    install(&environment, "[1/2] icpx and PyTorch (4 GB)")?;
    match Ocloc::find() {
        Ok(Some(ocloc)) if ocloc.is_current() => {
            eprintln!("[2/2] ocloc: already at {}", ocloc.path.display());
        }
        _ if env::var_os("TCH_XPU_OCLOC").is_some_and(|name| !name.is_empty()) => {
            anyhow::bail!("TCH_XPU_OCLOC is not an ocloc that knows ptl-h; correct or unset it")
        }
        _ => {
            if let Err(error) = install(&Installation::of(Part::Ocloc)?, "[2/2] ocloc (260 MB)") {
                eprintln!(
                    "warning: {error}\nwarning: that step needs Debian. Without a current ocloc, GPU code \
                     is built as SPIR-V; Intel's GPU driver packages have one, as intel-ocloc"
                );
            }
        }
    }
    Ok(writeln!(
        out,
        "the toolchain is in {}; `tch-xpu doctor` checks it, and `tch-xpu new DIR` makes a crate",
        environment.dir.display()
    )?)
}

fn install(installation: &Installation, step: &str) -> tch_xpu_build::Result<()> {
    let state = match installation.is_complete() {
        true => "already in",
        false => "installing in",
    };
    eprintln!("{step}: {state} {}", installation.dir.display());
    installation.install(|| eprintln!("waiting for another set-up of that folder"))
}

/// Print the toolchain that `setup` installed, for a shell: eval "$(tch-xpu env)"
///
/// That puts icpx, ocloc and a Python with PyTorch on PATH. tch-xpu itself does not need it.
#[derive(clap::Args)]
pub struct EnvArgs {
    /// Print it for a crate's or a workspace's .cargo/config.toml instead
    #[arg(long)]
    cargo: bool,
}

pub fn env(args: EnvArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let environment = Installation::of(Part::Environment)?;
    let prefix = &environment.dir;
    ensure!(
        environment.is_complete(),
        "there is no toolchain in {}; run `tch-xpu setup` first",
        prefix.display()
    );
    if args.cargo {
        return Ok(write!(out, "{}", cargo_config(prefix)?)?);
    }
    // conda-forge has no XPU libtorch, so the user's own stays, as under ./x.
    let own = Libtorch::find().ok().filter(|libtorch| libtorch.has_xpu);
    let own = own.and_then(|libtorch| Some(libtorch.lib_dir.parent()?.to_owned()));
    let ocloc = Some(Installation::of(Part::Ocloc)?).filter(Installation::is_complete);

    let programs = ocloc.iter().map(|ocloc| &ocloc.dir).chain([prefix]);
    let libraries = own.iter().chain([prefix]);
    let text = [
        prepend("PATH", programs.map(|dir| dir.join("bin")))?,
        prepend("LD_LIBRARY_PATH", libraries.map(|dir| dir.join("lib")))?,
        format!(
            "export LIBTORCH={}",
            quote(text_of(own.as_ref().unwrap_or(prefix))?)
        ),
        "unset LIBTORCH_USE_PYTORCH LIBTORCH_INCLUDE LIBTORCH_LIB".to_owned(),
    ];
    Ok(writeln!(out, "{}", text.join("\n"))?)
}

/// What a [`CARGO_CONFIG`] needs for the build of tch to find the libtorch in `prefix`.
pub fn cargo_config(prefix: &Path) -> anyhow::Result<String> {
    let value = toml::Value::from(text_of(prefix)?);
    Ok(format!("[env]\nLIBTORCH = {value}\n"))
}

fn prepend(name: &str, dirs: impl Iterator<Item = PathBuf>) -> anyhow::Result<String> {
    let dirs = dirs.map(|dir| text_of(&dir).map(quote));
    let list = dirs.collect::<anyhow::Result<Vec<_>>>()?.join(":");
    Ok(format!("export {name}={list}\"${{{name}:+:${name}}}\""))
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn text_of(dir: &Path) -> anyhow::Result<&str> {
    let text = dir.to_str().filter(|text| !text.contains(':'));
    text.with_context(|| {
        format!(
            "wanted a folder whose path is UTF-8 with no colon, found {}; TCH_XPU_CACHE chooses \
             the toolchain's",
            dir.display()
        )
    })
}
