//! The `tch-xpu` command. It links neither libtorch nor libsycl, so it starts on any machine.

mod build;
mod devices;
mod doctor;
#[cfg(target_os = "linux")]
mod emulate;
mod inspect;
mod new;
#[cfg(target_os = "linux")]
mod profile;
mod selftest;
mod table;
mod wheel;

use std::io::{self, ErrorKind};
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
    /// Check the compiler, ocloc, SYCL runtime, libtorch and GPUs, and say how to fix each fault
    Doctor,
    Selftest(selftest::Args),
    New(new::Args),
    Wheel(wheel::Args),
    #[command(hide = true)]
    Module(wheel::module::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true, subcommand)]
    Emulated(emulate::inner::Args),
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
        Command::Doctor => doctor::run(out),
        Command::Selftest(args) => selftest::run(args, out),
        Command::New(args) => new::run(args, out),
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
