//! What the processes under `tch-xpu emulate` ask of the command.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use itertools::Itertools;
use tch_xpu_abi::fault::{Launch, RawFinding};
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
    /// Record the findings whose bytes are the input, and print those that are not allowed
    Report { kernel: String, image: OsString },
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
        Args::Report { kernel, image } => {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes)?;
            let raw = RawFinding::from_bytes(&bytes);
            let first = raw.first().context("the input is no finding")?;
            let kernel = short_name(&kernel_name(&kernel));
            let launch = Launch {
                kernel: &kernel,
                tensors: &[],
                // A program may have deleted its file, and the faults then have no lines.
                image: &std::fs::read(image).unwrap_or_default(),
                options: settings.checks.unwrap_or_default(),
            };
            let findings = match launch.faults(&raw) {
                _ if first.first.kind == 0 => vec![Finding::of_failure(&kernel, first.detail())],
                Ok(fault) => fault
                    .iter()
                    .flat_map(|it| it.all())
                    .map(Finding::of)
                    .collect(),
                Err(why) => vec![Finding::of_failure(&kernel, why)],
            };
            let text = findings.iter().map(|it| &it.message).join("\n");
            (findings.into_iter()).try_for_each(|it| Entry::Finding(Box::new(it)).record())?;
            // The line break says that all is recorded.
            writeln!(out, "{text}")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
