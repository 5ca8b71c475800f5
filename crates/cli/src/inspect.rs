//! `tch-xpu inspect`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tch_xpu_abi::symbol::short_name;
use tch_xpu_build::inspect::{ImageReport, Kernel, Report, Selection, SyclbinReport};

use crate::table::{self, printable};

/// Show the exports, targets and kernels of a library or a SYCLBIN without loading it
#[derive(clap::Args)]
pub struct Args {
    /// A kernel library (ELF or PE) or a SYCLBIN, built by tch-xpu or not
    #[arg(value_name = "LIB")]
    library: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the GPU assembly of each kernel instead
    #[arg(long, conflicts_with = "json")]
    asm: bool,
    /// Show only kernels whose name, as shown or in full, contains this
    #[arg(short, long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Show only machine code for this target or GMDID
    #[arg(short, long, value_name = "T")]
    target: Option<String>,
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let name = args.library.display();
    let target = args.target.as_ref().map(|name| name.trim().to_lowercase());
    let progress = Progress::new();
    let selection = Selection {
        kernel: args.kernel.as_deref(),
        target: target.as_deref(),
        drops_assembly: !args.asm,
        progress: Some(&|done, total| progress.show(done, total)),
    };
    let report = Report::of_selection(&args.library, selection);
    progress.bar.finish_and_clear();
    let report = report.with_context(|| format!("cannot inspect {name}"))?;
    let is_empty = |it: &ImageReport| it.kernels.is_empty() && it.spirv_kernels.is_empty();
    if (args.kernel.is_some() || target.is_some()) && report.images.iter().all(is_empty) {
        bail!("no kernel matches; without --kernel and --target, all are listed");
    }
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?);
    }
    if args.asm {
        return assembly(&report, out).with_context(|| format!("cannot disassemble {name}"));
    }
    writeln!(out, "{name}: {}", report.format)?;
    for image in &report.images {
        match &report.syclbin {
            Some(syclbin) => describe_syclbin(syclbin, image, out)?,
            None => describe(image, out)?,
        }
        machine_code(image, out)?;
    }
    for note in &report.notes {
        writeln!(out, "\nnote: {}", printable(note))?;
    }
    Ok(())
}

/// A bar on a terminal. Elsewhere, a line now and then.
struct Progress {
    bar: ProgressBar,
    lines: AtomicU64,
}

impl Progress {
    fn new() -> Self {
        let style =
            ProgressStyle::with_template("reading GPU code {wide_bar} {pos}/{len}, {eta} left");
        Self {
            bar: ProgressBar::new(0).with_style(style.expect("the template is valid")),
            lines: AtomicU64::new(0),
        }
    }

    fn show(&self, done: usize, total: usize) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        let due = self.bar.elapsed().as_secs() / 5;
        if self.bar.is_hidden() && self.lines.fetch_max(due, Ordering::Relaxed) < due {
            eprintln!("reading GPU code: {done} of {total} binaries");
        }
    }
}

fn assembly(report: &Report, out: &mut impl Write) -> anyhow::Result<()> {
    if report.kernels().next().is_none() {
        bail!("it has no GPU machine code; build it for a target such as bmg");
    }
    for kernel in report.kernels() {
        let Some(code) = &kernel.code else {
            bail!("{}", report.notes.join("; "))
        };
        writeln!(
            out,
            "// {} for {}\n{}\n",
            printable(&kernel.name),
            kernel.target,
            code.assembly
        )?;
    }
    Ok(())
}

fn describe(image: &ImageReport, out: &mut impl Write) -> io::Result<()> {
    let foreign = image.kind == "foreign";
    let origin = if foreign {
        " (not built by tch-xpu)"
    } else {
        ""
    };
    writeln!(out, "\n{} image{origin}, {} bytes", image.kind, image.size)?;
    let mut rows = Vec::new();
    let mut row = |label: &str, value: String| {
        rows.extend((!value.is_empty()).then(|| vec![label.to_owned(), value]));
    };
    row("targets", image.targets.join(", "));
    row("GMDIDs", image.gmdids.join(", "));
    row("register mode", image.grf.clone().unwrap_or_default());
    row("compiler", image.compiler.clone().unwrap_or_default());
    row(
        "needs",
        image
            .libsycl
            .clone()
            .unwrap_or("no SYCL runtime".to_owned()),
    );
    if image.device_images == 0 && (foreign || image.kind == "gpu") {
        row("kernels", "none: it has no device image".to_owned());
    }
    for (index, export) in image.exports.iter().enumerate() {
        let text = export.signature.as_ref().unwrap_or(&export.name);
        row(if index == 0 { "exports" } else { "" }, text.clone());
    }
    for (index, kernel) in image.spirv_kernels.iter().enumerate() {
        let fp64 = if kernel.fp64 { " (uses fp64)" } else { "" };
        row(
            if index == 0 { "SPIR-V" } else { "" },
            short_name(&kernel.name) + fp64,
        );
    }
    table::write(out, "  ", &rows)
}

fn describe_syclbin(
    syclbin: &SyclbinReport,
    image: &ImageReport,
    out: &mut impl Write,
) -> io::Result<()> {
    let row = |label: &str, value: &str| vec![label.to_owned(), value.to_owned()];
    let mut rows = vec![
        row("state", &syclbin.state),
        row("targets", &image.targets.join(", ")),
    ];
    for (label, symbols) in [
        ("kernels", &syclbin.kernels),
        ("exports", &syclbin.exports),
        ("imports", &syclbin.imports),
    ] {
        let mut names = symbols.iter().map(|symbol| symbol.name.as_str());
        rows.push(row(label, names.next().unwrap_or("none")));
        rows.extend(names.map(|name| row("", name)));
    }
    table::write(out, "  ", &rows)
}

fn machine_code(image: &ImageReport, out: &mut impl Write) -> io::Result<()> {
    for versions in image.kernels.chunk_by(|a, b| a.symbol == b.symbol) {
        writeln!(out, "\n  {}", printable(&short_name(&versions[0].name)))?;
        let heading = [
            "target",
            "GMDID",
            "registers",
            "SLM",
            "spill",
            "instructions",
            "dpas",
            "fp64",
            "dpas loop",
        ];
        let heading = heading.map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(heading)
            .chain(versions.iter().map(figures))
            .collect();
        table::write(out, "    ", &rows)?;
    }
    Ok(())
}

fn figures(kernel: &Kernel) -> Vec<String> {
    let mut row = vec![
        kernel.target.clone(),
        kernel.gmdid.clone().unwrap_or("?".to_owned()),
    ];
    row.extend([kernel.registers, kernel.slm_bytes, kernel.spill_bytes].map(|n| n.to_string()));
    let Some(code) = &kernel.code else {
        row.extend(["?"; 4].map(String::from));
        return row;
    };
    row.extend([code.instructions, code.dpas, code.fp64].map(|n| n.to_string()));
    // The tightest of the loops with the most products.
    let loops = code.loops.iter().filter(|body| body.dpas > 0);
    let main = loops.max_by_key(|body| (body.dpas, std::cmp::Reverse(body.instructions)));
    row.push(main.map_or("-".to_owned(), |body| {
        let each = body.instructions as f64 / body.dpas as f64;
        format!(
            "{}: {}/{} = {each:.2}",
            body.label, body.instructions, body.dpas
        )
    }));
    row
}
