//! `tch-xpu doctor`. It reads libtorch and libsycl and never loads them, so a broken one cannot
//! take it down.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tch_xpu_abi::gpu::{self, Detection};
use tch_xpu_build::toolchain::{self, Compiler, Libtorch, Ocloc, RuntimeFile, SyclRuntime, Tch};

use crate::setup::CARGO_CONFIG;

const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// Prints findings as they come, so that they are there even if a GPU driver crashes later.
struct Findings<W> {
    out: W,
    errors: usize,
}

impl<W: Write> Findings<W> {
    fn line(&mut self, level: &str, subject: &str, text: &str) -> io::Result<()> {
        let text = text.replace("\n  ", &format!("\n{:19}", ""));
        writeln!(self.out, "{level:8}{subject:11}{text}")
    }

    fn ok(&mut self, subject: &str, text: String) -> io::Result<()> {
        self.line("ok", subject, &text)
    }

    /// Something is missing that the CPU executor can do without.
    fn warning(&mut self, subject: &str, problem: String, fix: &str) -> io::Result<()> {
        self.line("warning", subject, &format!("{problem}\n  fix: {fix}"))
    }

    /// Building or loading will fail. `problem` ends with its fix.
    fn error(&mut self, subject: &str, problem: impl ToString) -> io::Result<()> {
        self.errors += 1;
        self.line("error", subject, &problem.to_string())
    }

    /// The value, or `None` once its error is reported.
    fn found<T>(
        &mut self,
        subject: &str,
        result: tch_xpu_build::Result<T>,
    ) -> io::Result<Option<T>> {
        result.map_or_else(
            |error| self.error(subject, error).map(|()| None),
            |value| Ok(Some(value)),
        )
    }
}

pub fn run(out: &mut impl Write) -> anyhow::Result<()> {
    let findings = &mut Findings { out, errors: 0 };
    let compiler = findings.found("compiler", Compiler::find())?;
    if let Some(Compiler { path, version, .. }) = &compiler {
        findings.ok("compiler", format!("{version}, {}", path.display()))?;
    }
    if let Some(Some(tools)) = findings.found("MSVC", toolchain::msvc_tools())? {
        findings.ok("MSVC", tools.display().to_string())?;
    }
    let ocloc = check_ocloc(findings)?;
    check_runtime(findings, compiler.as_ref())?;
    let libtorch = check_libtorch(findings)?;
    check_gpus(findings, &gpu::detect(), ocloc.as_ref(), libtorch.as_ref())?;
    match findings.errors {
        0 => Ok(()),
        1 => anyhow::bail!("1 fault needs fixing"),
        count => anyhow::bail!("{count} faults need fixing"),
    }
}

fn check_ocloc(findings: &mut Findings<impl Write>) -> io::Result<Option<Ocloc>> {
    let Some(ocloc) = findings.found("ocloc", Ocloc::find())? else {
        return Ok(None);
    };
    let Some(ocloc) = ocloc else {
        let problem = "not found, so GPU code is built as SPIR-V and cannot be inspected";
        return findings
            .warning("ocloc", problem.to_owned(), Ocloc::INSTALL)
            .map(|()| None);
    };
    let text = format!("{}, {}", ocloc.version, ocloc.path.display());
    match ["bmg", "ptl-h"]
        .into_iter()
        .find(|target| ocloc.ids(target).is_empty())
    {
        Some(target) => findings.warning(
            "ocloc",
            format!("{text}, does not know {target}"),
            Ocloc::INSTALL,
        )?,
        None => findings.ok("ocloc", text)?,
    }
    Ok(Some(ocloc))
}

fn check_runtime(
    findings: &mut Findings<impl Write>,
    compiler: Option<&Compiler>,
) -> io::Result<()> {
    let Some(SyclRuntime { file, .. }) = findings.found("runtime", SyclRuntime::find())? else {
        return Ok(());
    };
    match compiler.map_or(Ok(()), |compiler| file.check(compiler)) {
        Ok(()) => findings.ok(
            "runtime",
            format!("{}, {}", file.version, file.path.display()),
        )?,
        Err(error) => findings.error("runtime", error)?,
    }
    check_dll_folder(findings, "runtime", &file.path.with_file_name(""))?;
    // The system takes the first file with the name it wants, so later ones do no harm.
    let is_same = |other: &RuntimeFile| {
        fs::canonicalize(&other.path).ok() == fs::canonicalize(&file.path).ok()
    };
    for other in RuntimeFile::on_library_path()
        .iter()
        .take_while(|other| !is_same(other))
    {
        let problem = format!(
            "a second SYCL runtime comes first on {LIBRARY_PATH}:\n  {}, {}\n  goes before {}, {}",
            other.version,
            other.path.display(),
            file.version,
            file.path.display(),
        );
        let folder = other.path.parent().unwrap_or(&other.path).display();
        let fix = format!(
            "take {folder} out of {LIBRARY_PATH}; setvars puts it there, and is not needed"
        );
        if other.version == file.version {
            findings.warning("runtime", problem, &fix)?;
        } else {
            // Even a patch release may lack symbols, and another major version shadows the libraries
            // that libsycl loads.
            findings.error("runtime", format!("{problem}\n  fix: {fix}"))?;
        }
    }
    Ok(())
}

/// A Windows program has no run path: it finds DLLs through PATH, or does not start.
fn check_dll_folder(
    findings: &mut Findings<impl Write>,
    subject: &str,
    dir: &Path,
) -> io::Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_dir = |entry| fs::canonicalize(entry).ok() == fs::canonicalize(dir).ok();
    if !cfg!(windows) || std::env::split_paths(&path).any(is_dir) {
        return Ok(());
    }
    let fix = format!("add {} to PATH", dir.display());
    findings.warning(subject, "programs will not find its DLLs".to_owned(), &fix)
}

fn check_libtorch(findings: &mut Findings<impl Write>) -> io::Result<Option<Libtorch>> {
    let checked = Libtorch::find().and_then(|libtorch| libtorch.check_abi().map(|()| libtorch));
    let Some(libtorch) = findings.found("libtorch", checked)? else {
        return Ok(None);
    };
    let version = libtorch.version.as_deref().unwrap_or("of unknown version");
    let tch = libtorch
        .tch_version()
        .map(|tch| format!(" (tch {tch})"))
        .unwrap_or_default();
    let xpu = if libtorch.has_xpu {
        "with XPU"
    } else {
        "without XPU"
    };
    findings.ok(
        "libtorch",
        format!("{version}{tch}, {xpu}, {}", libtorch.lib_dir.display()),
    )?;
    if libtorch.is_fallback {
        let text = format!(
            "it finds that libtorch through a crate's {CARGO_CONFIG}, which `tch-xpu new`\n  \
             writes and `tch-xpu env --cargo` prints"
        );
        findings.ok("cargo", text)?;
    }
    check_dll_folder(findings, "libtorch", &libtorch.lib_dir)?;
    check_tch(findings, &libtorch)?;
    Ok(Some(libtorch))
}

/// These are warnings, since Python and wheels need no tch.
fn check_tch(findings: &mut Findings<impl Write>, libtorch: &Libtorch) -> io::Result<()> {
    let Some(version) = &libtorch.version else {
        return Ok(());
    };
    let Some(tch) = libtorch.tch() else {
        let Tch {
            version: tch,
            made_for,
            ..
        } = Tch::nearest(version);
        return findings.warning(
            "tch",
            format!("no release that tch-xpu accepts is known to build against PyTorch {version}"),
            &format!("for Rust, install PyTorch {made_for} and depend on tch = \"{tch}\""),
        );
    };
    let is_set = |(name, _): &(&str, _)| std::env::var_os(name).is_some();
    let Some(config) = tch
        .cargo_config()
        .filter(|_| !tch.variables.iter().all(is_set))
    else {
        return Ok(());
    };
    findings.warning(
        "tch",
        format!(
            "no release is made for this PyTorch; tch {} is for {}",
            tch.version, tch.made_for
        ),
        &format!(
            "depend on tch = \"{}\", with this in the crate's .cargo/config.toml, as `tch-xpu new` \
             writes it:\n  {}",
            tch.version,
            config.trim_end().replace('\n', "\n  "),
        ),
    )
}

fn check_gpus(
    findings: &mut Findings<impl Write>,
    found: &Detection,
    ocloc: Option<&Ocloc>,
    libtorch: Option<&Libtorch>,
) -> io::Result<()> {
    match &found.reason {
        Some(reason) if found.forced => {
            findings.error("driver", format!("{reason}\n  fix: correct or unset it"))?
        }
        Some(reason) if found.gpus.is_empty() => findings.warning(
            "driver",
            format!("{reason}, so kernels run on the CPU executor"),
            "if there is an Intel GPU, install its compute driver and the Level Zero loader; on \
             Linux, also join the group that owns /dev/dri/renderD*",
        )?,
        Some(reason) => findings.ok("driver", format!("Level Zero; left out: {reason}"))?,
        None if found.forced => findings.ok(
            "driver",
            format!("not asked, as {} is set", gpu::FORCE_GMDID),
        )?,
        None => findings.ok("driver", "Level Zero".to_owned())?,
    }
    for gpu in &found.gpus {
        let target = gpu.gmdid.target();
        let text = format!("{}, GMDID {}, target {target}", gpu.name, gpu.gmdid);
        if ocloc.is_some_and(|ocloc| ocloc.ids(&target).is_empty()) {
            findings.warning(
                "GPU",
                format!("{text}, which ocloc does not know"),
                Ocloc::INSTALL,
            )?;
        } else {
            findings.ok("GPU", text)?;
        }
    }
    if !found.gpus.is_empty() && libtorch.is_some_and(|libtorch| !libtorch.has_xpu) {
        findings.warning(
            "libtorch",
            "it has no XPU support, so the GPU goes unused and kernels run on the CPU executor"
                .to_owned(),
            "install PyTorch's XPU wheel and set LIBTORCH_USE_PYTORCH=1",
        )?;
    }
    Ok(())
}
