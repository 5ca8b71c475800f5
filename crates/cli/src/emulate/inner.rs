//! What the processes under `tch-xpu emulate` ask of the command.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use tch_xpu_abi::fault::{Fault, RawFault};
use tch_xpu_abi::symbol::{kernel_name, short_name};
use tch_xpu_build::emulate::{self, Settings};

use super::report::{Entry, Finding};

/// The variable with this program's path.
pub const COMMAND: &str = "TCH_XPU_EMULATE_COMMAND";

#[derive(clap::Subcommand)]
pub enum Args {
    /// Stand in for icpx or icx
    Compile {
        name: String,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Print the path of the library that gives `xpu` to the PyTorch in this folder
    Torch { folder: PathBuf },
    /// Record the fault whose bytes are the input, and print its message
    Report {
        kernel: String,
        region: String,
        image: OsString,
    },
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<ExitCode> {
    let settings = Settings::inherited().context("this runs only under tch-xpu emulate")?;
    match args {
        Args::Compile { name, arguments } => {
            let mut notes = Vec::new();
            let note = |flag: &str| notes.push(Entry::NotBuilt(flag.to_owned()));
            let status = emulate::compile(&settings, &name, &arguments, note)?;
            notes.iter().try_for_each(Entry::record)?;
            return Ok(super::code(status).into());
        }
        Args::Torch { folder } => {
            let path = emulate::torch_library(&folder, super::progress)?;
            out.write_all(path.as_os_str().as_bytes())?;
        }
        Args::Report {
            kernel,
            region,
            image,
        } => {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes)?;
            let raw = RawFault::from_bytes(&bytes).context("the input is no fault")?;
            let kernel = short_name(&kernel_name(&kernel));
            // A program may have deleted its file, and the fault then has no lines.
            let image = std::fs::read(image).unwrap_or_default();
            let finding = match Fault::from_raw(
                &RawFault {
                    tensor: raw.tensor.min(0),
                    ..raw
                },
                &kernel,
                &[&region],
                &image,
            ) {
                Some(fault) => Finding::of(fault),
                None => Finding::of_failure(kernel, raw.detail()),
            };
            out.write_all(finding.message.as_bytes())?;
            Entry::Finding(Box::new(finding)).record()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
