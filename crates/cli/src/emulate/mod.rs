//! `tch-xpu emulate`

pub mod inner;
mod report;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, anyhow};
use itertools::Itertools;
use tch_xpu_abi::fault::Options;
use tch_xpu_abi::gpu::{LIMITS, Limits};
use tch_xpu_build::emulate::Settings;

use report::Report;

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

fn gpu(name: &str) -> Result<&'static Limits, String> {
    let known = || LIMITS.iter().map(|gpu| gpu.target).join(", ");
    Limits::of(name).ok_or_else(|| format!("wanted one of {}", known()))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        args.gpus.len() <= MOST_GPUS,
        "--as takes at most {MOST_GPUS} GPUs"
    );
    anyhow::ensure!(
        Settings::inherited().is_none(),
        "this already runs under tch-xpu emulate"
    );
    let options = env::var_os("TCH_XPU_CHECK_OPTIONS").unwrap_or_default();
    let options = Options::default().with_list(&options.to_string_lossy());
    let settings = Settings {
        checks: args
            .check
            .then_some(options)
            .transpose()
            .map_err(|why| anyhow!(why))?,
        gpus: args.gpus,
    };
    // An earlier report must not stand for a run that is killed, nor a long run end unwritten.
    if let Some(path) = &args.json {
        tch_xpu_build::write_file(&std::path::absolute(path)?, b"")?;
    }
    let variables = settings.variables(progress)?;
    let folder = report::Folder::new()?;
    let gpus = settings.gpus.iter().map(|gpu| gpu.name).join(" and ");
    eprintln!("tch-xpu: the CPU executor stands in for {gpus}; no GPU is used");

    let program = &args.command[0];
    let mut child = Command::new(program)
        .args(&args.command[1..])
        .envs(variables)
        .env(inner::COMMAND, env::current_exe()?)
        .env(report::FOLDER, folder.path())
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let status = wait(&mut child)?;

    let report = Report::read(&folder, &settings, status)?;
    eprint!("{report}");
    if let Some(path) = &args.json {
        let text = serde_json::to_string_pretty(&report)? + "\n";
        tch_xpu_build::write_file(&std::path::absolute(path)?, text.as_bytes())?;
    }
    Ok(report.status.into())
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
