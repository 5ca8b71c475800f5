//! `tch-xpu emulate`

pub mod inner;
mod report;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, anyhow};
use itertools::Itertools;
use tch_xpu_abi::fault::Options;
use tch_xpu_abi::gpu::{LIMITS, Limits};
use tch_xpu_build::emulate::Settings;

pub use report::{Folder, Report};

const MOST_GPUS: usize = 16;

/// Build and run any SYCL program or PyTorch XPU extension with no GPU
///
/// For the command and all that it starts, icpx builds for the CPU executor, SYCL has a GPU, and a
/// CPU build of PyTorch has the device `xpu`.
#[derive(clap::Args)]
pub struct Args {
    /// Look for stray accesses, use after free and races in the kernels
    #[arg(long)]
    check: bool,
    /// The GPU to stand in for; a list gives several devices
    #[arg(long = "as", value_name = "T[,T...]", default_value = "bmg")]
    #[arg(value_delimiter = ',', value_parser = gpu)]
    gpus: Vec<&'static Limits>,
    /// Write a report to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn gpu(name: &str) -> Result<&'static Limits, String> {
    let known = || LIMITS.iter().map(|gpu| gpu.target).join(", ");
    Limits::of(name).ok_or_else(|| format!("wanted one of {}", known()))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        args.gpus.len() <= MOST_GPUS,
        "--as takes at most {MOST_GPUS} GPUs"
    );
    let settings = Settings {
        checks: args.check.then(check_options).transpose()?,
        gpus: args.gpus,
        profiles: false,
    };
    let report = supervise(
        &settings,
        &Folder::new()?,
        &args.command,
        &[],
        &[&args.json],
    )?;
    eprint!("{report}");
    write(&args.json, || {
        Ok(serde_json::to_string_pretty(&report)? + "\n")
    })?;
    Ok(report.status.into())
}

pub fn check_options() -> anyhow::Result<Options> {
    let options = env::var_os("TCH_XPU_CHECK_OPTIONS").unwrap_or_default();
    let options = Options::default().with_list(&options.to_string_lossy());
    options.map_err(|why| anyhow!(why))
}

/// Runs the command to its end, with `more` variables. `outputs` are the files that are written then.
pub fn supervise(
    settings: &Settings,
    folder: &Folder,
    command: &[OsString],
    more: &[(&str, &Path)],
    outputs: &[&Option<PathBuf>],
) -> anyhow::Result<Report> {
    anyhow::ensure!(
        Settings::inherited().is_none(),
        "this already runs under tch-xpu emulate or profile"
    );
    // An earlier report must not stand for a run that is killed, nor a long run end unwritten.
    for path in outputs {
        write(path, || Ok(String::new()))?;
    }
    let variables = settings.variables(progress)?;
    let gpus = settings.gpus.iter().map(|gpu| gpu.name).join(" and ");
    eprintln!("tch-xpu: the CPU executor stands in for {gpus}; no GPU is used");

    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .envs(variables)
        .envs(more.iter().copied())
        .env(inner::COMMAND, env::current_exe()?)
        .env(report::FOLDER, folder.path())
        .spawn()
        .with_context(|| format!("cannot run {}", command[0].display()))?;
    let status = wait(&mut child)?;
    Report::read(folder, settings, status)
}

/// Writes the file, if one was asked for.
pub fn write(
    path: &Option<PathBuf>,
    text: impl FnOnce() -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    if let Some(path) = path {
        tch_xpu_build::write_file(&std::path::absolute(path)?, text()?.as_bytes())?;
    }
    Ok(())
}

/// Ctrl-C reaches the child from the terminal. A request to end is handed on.
fn wait(child: &mut std::process::Child) -> std::io::Result<ExitStatus> {
    static CHILD: std::sync::atomic::AtomicI32 = std::sync::atomic::AtomicI32::new(0);
    extern "C" fn hand_on(signal: libc::c_int, info: &libc::siginfo_t, _: *mut libc::c_void) {
        if info.si_code != libc::SI_KERNEL {
            // SAFETY: a signal handler may call it.
            unsafe { libc::kill(CHILD.load(std::sync::atomic::Ordering::Relaxed), signal) };
        }
    }
    CHILD.store(
        child.id().cast_signed(),
        std::sync::atomic::Ordering::Relaxed,
    );
    // SAFETY: zeros are a valid `sigaction`, and the handler only reads an atomic and calls `kill`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (hand_on as *const () as usize, libc::SA_SIGINFO);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    child.wait()
}

fn progress(step: &str) {
    eprintln!("tch-xpu: {step}, once");
}

/// As a shell gives it.
fn code(status: ExitStatus) -> u8 {
    (status.code()).unwrap_or(128 + status.signal().unwrap_or(0)) as u8
}
