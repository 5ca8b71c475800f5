//! The `tch-xpu` command. It links neither libtorch nor libsycl, so it starts on any machine.

mod build;
mod devices;
mod doctor;
mod inspect;
mod new;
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
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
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
        return ExitCode::SUCCESS;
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
