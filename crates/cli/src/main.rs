//! The `tch-xpu` command. It links neither libtorch nor libsycl, so it starts on any machine.

mod build;

use std::process::ExitCode;

use clap::Parser;

/// Builds and inspects SYCL and ESIMD kernel libraries for tch-xpu.
#[derive(Parser)]
#[command(name = "tch-xpu", version)]
enum Command {
    Build(build::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Build(args) => build::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
