//! `tch-xpu profile`

mod advice;
mod counts;
mod figures;
mod listener;
mod machine;
mod page;
mod slots;
mod text;

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use tch_xpu_abi::gpu::Limits;
use tch_xpu_abi::profile::VARIABLE;
use tch_xpu_abi::symbol::{kernel_name, short_name};
use tch_xpu_build::emulate::Settings;
use tch_xpu_build::inspect;

use crate::emulate::{self, Folder};
use counts::{Counts, Shape, Sources};
use listener::Listener;
use slots::Slots;

/// Count what a program's kernels would ask of a GPU, line by line, with no GPU
///
/// The command runs as under `emulate --check`. The profile has counts from the CPU executor,
/// figures from the GPU's machine code, and advice. It gives no time.
#[derive(clap::Args)]
pub struct Args {
    /// The GPU to stand in for
    #[arg(long = "as", value_name = "T", default_value = "bmg", value_parser = emulate::gpu)]
    gpu: &'static Limits,
    /// Write the profile to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page with the annotated source to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Profile {
    #[serde(flatten)]
    run: emulate::Report,
    /// Those that asked for the most bytes come first.
    kernels: Vec<Kernel>,
    notes: Vec<String>,
    #[serde(skip)]
    gpu: &'static Limits,
}

/// The launches of one kernel over one range.
#[derive(Serialize)]
struct Kernel {
    name: String,
    #[serde(flatten)]
    shape: Shape,
    counted: Counts,
    machine_code: Option<inspect::Kernel>,
    modelled: Slots,
    advice: Vec<String>,
    #[serde(skip)]
    sources: Sources,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = Settings {
        gpus: vec![args.gpu],
        checks: Some(emulate::check_options()?),
        profiles: true,
    };
    let folder = Folder::new()?;
    let listener = Listener::start(folder.path())?;
    let variables = [(VARIABLE, folder.path()), ("TCH_XPU_CHECK", "1".as_ref())];
    let outputs = [&args.json, &args.html];
    let run = emulate::supervise(&settings, &folder, &args.command, &variables, &outputs)?;

    let profile = Profile::new(run, &listener, args.gpu);
    text::write(&profile, &mut io::stderr().lock())?;
    emulate::write(&args.json, || {
        Ok(serde_json::to_string_pretty(&profile)? + "\n")
    })?;
    emulate::write(&args.html, || Ok(page::of(&profile)))?;
    Ok(profile.run.status.into())
}

impl Profile {
    fn new(run: emulate::Report, listener: &Listener, gpu: &'static Limits) -> Self {
        let mut finder = machine::Finder::new(gpu);
        let mut kernels = Vec::new();
        for ((libraries, shape), (counted, sources)) in listener.take() {
            let machine_code = finder.find(&libraries, &shape);
            let mut kernel = Kernel {
                name: short_name(&kernel_name(&shape.symbol)),
                modelled: Slots::of(gpu, &shape, &counted, machine_code.as_ref()),
                shape,
                counted,
                machine_code,
                advice: Vec::new(),
                sources,
            };
            (kernel.counted.lines).sort_by(|a, b| a.source.iter().rev().cmp(b.source.iter().rev()));
            kernel.advice = advice::of(&kernel, gpu);
            kernels.push(kernel);
        }
        kernels.sort_by_key(|it| Reverse(it.counted.all.global().bytes));
        let mut notes = Vec::from_iter(finder.notes);
        let counted = kernels.iter().map(|it| it.counted.launches).sum();
        if run.launches > counted {
            notes.push(format!(
                "{} launch(es) are left out: they were empty or refused, or an earlier release built them",
                run.launches - counted
            ));
        }
        Self {
            run,
            kernels,
            notes,
            gpu,
        }
    }
}
