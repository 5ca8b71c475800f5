//! The `tch-xpu` command. It links neither libtorch nor libsycl, so it starts on any machine.

mod build;
mod devices;
#[cfg(target_os = "linux")]
mod dist;
mod doctor;
#[cfg(target_os = "linux")]
mod emulate;
mod folder;
mod inspect;
mod new;
#[cfg(target_os = "linux")]
mod profile;
mod selftest;
mod setup;
mod table;
mod wheel;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Builds and inspects SYCL and ESIMD kernel libraries for tch-xpu, and makes wheels of them.
#[derive(Parser)]
#[command(name = "tch-xpu", version)]
enum Command {
    #[cfg(target_os = "linux")]
    Emulate(emulate::Args),
    #[cfg(target_os = "linux")]
    Profile(profile::Args),
    Build(build::Args),
    Inspect(inspect::Args),
    Devices(devices::Args),
    /// Install icpx, ocloc and a CPU build of PyTorch (4 GB) into your cache folder
    Setup,
    Env(setup::EnvArgs),
    /// Check the compiler, ocloc, SYCL runtime, libtorch and GPUs, and say how to fix each fault
    Doctor,
    Selftest(selftest::Args),
    New(new::Args),
    Dist(DistArgs),
    Wheel(wheel::Args),
    #[command(hide = true)]
    Module(wheel::module::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true, subcommand)]
    Emulated(emulate::inner::Args),
}

/// Gather a program and all that it loads into one folder that can move
#[derive(clap::Args)]
struct DistArgs {
    /// The program, such as target/release/NAME
    program: PathBuf,
    /// A folder that is empty or does not exist. The program goes to DIR/bin
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Also put this library, which the program opens by itself, and its needs into DIR/lib
    #[arg(long, value_name = "LIB")]
    with: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut code = ExitCode::SUCCESS;
    let result = match Command::parse() {
        #[cfg(target_os = "linux")]
        Command::Emulate(args) => emulate::run(args).map(|status| code = status),
        #[cfg(target_os = "linux")]
        Command::Emulated(args) => emulate::inner::run(args, out).map(|status| code = status),
        #[cfg(target_os = "linux")]
        Command::Profile(args) => profile::run(args).map(|status| code = status),
        Command::Build(args) => build::run(args),
        Command::Inspect(args) => inspect::run(args, out),
        Command::Devices(args) => devices::run(args, out),
        Command::Setup => setup::run(out),
        Command::Env(args) => setup::env(args, out),
        Command::Doctor => doctor::run(out),
        Command::Selftest(args) => selftest::run(args, out),
        Command::New(args) => new::run(args, out),
        #[cfg(target_os = "linux")]
        Command::Dist(args) => dist::run(args, out),
        #[cfg(not(target_os = "linux"))]
        Command::Dist(_) => Err(anyhow::anyhow!(
            "`dist` is for Linux only; on Windows, put the DLLs beside the program or on PATH"
        )),
        Command::Wheel(args) => wheel::run(args, out),
        Command::Module(args) => wheel::module::run(args, out),
    };
    let Err(error) = result else {
        return code;
    };
    // A reader such as `head` has seen enough.
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
