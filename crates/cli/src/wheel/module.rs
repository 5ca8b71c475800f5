//! `tch-xpu module`, which `tch_xpu.load` runs: a wheel's functions and library, in the build cache.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use tch_xpu_abi::library::LibraryFile;
use tch_xpu_abi::signature::Signature;
use tch_xpu_build::{Kernels, keep};

use super::bindings::{self, Bindings};
use super::names;
use crate::build::{Options, print_warnings};

/// Build kernels for `tch_xpu.load`, and print the path of their Python
#[derive(clap::Args)]
pub struct Args {
    /// Only store the standard input as a source, and print its path
    #[arg(long)]
    keep_input: bool,
    /// The namespace in torch.ops
    #[arg(long, default_value = "")]
    module: String,
    #[arg(long)]
    source: Vec<PathBuf>,
    #[arg(long)]
    signature: Vec<String>,
    #[arg(long, default_value = "")]
    check_options: String,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    if args.keep_input {
        let (mut source, name) = (Vec::new(), "kernels.cpp");
        io::stdin().read_to_end(&mut source)?;
        return Ok(writeln!(
            out,
            "{}",
            keep(&[(name, &source)])?.join(name).display()
        )?);
    }
    let module = &args.module;
    ensure!(!args.source.is_empty(), "wanted a source, found none");
    ensure!(
        names::is_module(module),
        "`{module}` cannot name the operators; set `name` to a free identifier"
    );
    let parse = |text: &String| {
        text.parse::<Signature>()
            .with_context(|| format!("bad signature `{text}`"))
    };
    let declared: Vec<_> = args.signature.iter().map(parse).collect::<Result<_, _>>()?;
    let mut kernels = Kernels::new(module);
    args.options
        .apply(kernels.files(&args.source).cpu_if_possible());
    let bytes = library(&kernels)?;
    let library = LibraryFile::parse(&bytes)?;
    let bindings = Bindings {
        module,
        runtime: "tch_xpu._runtime",
        check: args.options.check.then_some(&args.check_options),
        signatures: bindings::signatures(&library.images[0], &declared, |_, why| anyhow!(why))?,
    };
    Ok(writeln!(out, "{}", store(&bindings, &library)?.display())?)
}

/// Builds, and says nothing but warnings.
pub fn library(kernels: &Kernels) -> anyhow::Result<Vec<u8>> {
    let work = tempfile::tempdir()?;
    let built = kernels.build_to(work.path().join("kernels"))?;
    print_warnings(&built);
    Ok(std::fs::read(built.path)?)
}

/// Gives the path of the Python.
pub fn store(bindings: &Bindings<'_>, library: &LibraryFile<'_>) -> anyhow::Result<PathBuf> {
    let files = bindings.files(library)?;
    let files: Vec<_> = files
        .iter()
        .map(|(name, bytes)| (&**name, &**bytes))
        .collect();
    Ok(keep(&files)?.join(bindings::FILE))
}
