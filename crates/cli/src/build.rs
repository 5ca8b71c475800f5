//! `tch-xpu build`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tch_xpu_build::{Grf, Kernels, State};

/// Compile C++ sources into one kernel library or SYCLBIN file
#[derive(clap::Args)]
pub struct Args {
    /// SYCL or ESIMD sources
    #[arg(required = true, value_name = "SRC")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Write a SYCLBIN file in this state instead of a library
    #[arg(long, value_name = "input|object|executable")]
    syclbin: Option<State>,
    /// The compilation database to update [default: compile_commands.json beside LIB]
    #[arg(long, value_name = "FILE")]
    compile_commands: Option<PathBuf>,
    /// The library or SYCLBIN to write
    #[arg(short, long, value_name = "LIB")]
    output: PathBuf,
}

/// How sources are built.
#[derive(clap::Args)]
pub struct Options {
    /// cpu, spirv, native, or what ocloc takes (bmg, ptl-h, xe2-hpg, 20.1.0), with commas between
    ///
    /// The default is TORCH_XPU_ARCH_LIST, or else the GPUs present, or else bmg and ptl-h; each
    /// time with spirv and cpu.
    #[arg(short, long, value_name = "T[,T...]")]
    target: Vec<String>,
    /// What a GPU must have: lsc, block2d, dpas8, dpas16 or fp64. Other GPUs are left out
    #[arg(long, value_name = "F[,F...]")]
    needs: Vec<String>,
    /// Registers for each GPU thread
    #[arg(long, value_name = "128|256|auto")]
    grf: Option<Grf>,
    /// Add a CPU build that checks memory accesses and races
    #[arg(long)]
    pub check: bool,
    /// Build for the CPU so that gdb stops in kernels and shows their variables
    #[arg(long)]
    debug: bool,
    /// Allow reordered arithmetic, and assume that no value is infinite or NaN
    #[arg(long)]
    fast_math: bool,
    /// Define a macro
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// Add a folder to the include path
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    includes: Vec<PathBuf>,
    /// Commands to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// More arguments for icpx
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut kernels = Kernels::new(
        args.output
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy(),
    );
    args.options.apply(kernels.files(&args.sources));
    kernels.progress(|step| eprintln!("{step}"));
    // Nothing belongs beside a device or a pipe.
    let beside = match args.output.exists() {
        true => args
            .output
            .canonicalize()
            .ok()
            .filter(|real| real.is_file()),
        false => Some(args.output.clone()),
    };
    let beside = beside.map(|output| output.with_file_name("compile_commands.json"));
    if let Some(database) = args.compile_commands.or(beside) {
        kernels.compile_commands(database);
    }
    if let Some(state) = args.syclbin {
        kernels.syclbin(state);
    }
    let built = kernels.build_to(&args.output)?;
    print_warnings(&built);
    let cached = if built.steps_run.is_empty() {
        ", from the cache"
    } else {
        ""
    };
    eprintln!(
        "wrote {} for {}{cached}",
        args.output.display(),
        built.targets.join(", ")
    );
    Ok(())
}

impl Options {
    pub fn apply(&self, kernels: &mut Kernels) {
        kernels
            .needs(&self.needs)
            .check(self.check)
            .debug(self.debug)
            .fast_math(self.fast_math);
        if !self.target.is_empty() {
            kernels.targets(&self.target);
        }
        if let Some(grf) = self.grf {
            kernels.grf(grf);
        }
        if let Some(jobs) = self.jobs {
            kernels.jobs(jobs.get());
        }
        add_options(kernels, &self.defines, &self.includes, &self.flags);
    }
}

/// Each of `defines` is `NAME` or `NAME=VALUE`.
pub fn add_options(
    kernels: &mut Kernels,
    defines: &[String],
    includes: &[PathBuf],
    flags: &[String],
) {
    for define in defines {
        match define.split_once('=') {
            Some((name, value)) => kernels.define(name, value),
            None => kernels.define(define, None),
        };
    }
    for dir in includes {
        kernels.include(dir);
    }
    for flag in flags {
        kernels.flag(flag);
    }
}

pub fn print_warnings(built: &tch_xpu_build::Built) {
    for warning in &built.warnings {
        // The compiler's own come with their place and label.
        let label = if warning.contains("warning") {
            ""
        } else {
            "warning: "
        };
        eprintln!("{label}{warning}");
    }
}
