//! `tch-xpu new`

mod origin;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use pep508_rs::PackageName;
use tch_xpu_build::toolchain::{Libtorch, Tch};

use crate::folder::Vacant;
use crate::setup::{self, CARGO_CONFIG};
use origin::Origin;

/// The new crate's files. `@key@` stands for a value of [`fill`].
const TEMPLATE: &[(&str, &str)] = &[
    (".clangd", include_str!("../../template/clangd")),
    (".gitignore", include_str!("../../template/gitignore")),
    ("Cargo.toml", include_str!("../../template/Cargo.toml.in")),
    ("README.md", include_str!("../../template/README.md")),
    (
        "benches/scale.rs",
        include_str!("../../template/benches/scale.rs.in"),
    ),
    ("build.rs", include_str!("../../template/build.rs.in")),
    (
        "kernels/scale.cpp",
        include_str!("../../template/kernels/scale.cpp.in"),
    ),
    (
        "pyproject.toml",
        include_str!("../../template/pyproject.toml.in"),
    ),
    ("src/lib.rs", include_str!("../../template/src/lib.rs.in")),
    ("src/main.rs", include_str!("../../template/src/main.rs.in")),
    (
        "tests/scale.rs",
        include_str!("../../template/tests/scale.rs.in"),
    ),
];

/// The PyTorch that tch-xpu is tested with.
const DEFAULT_TORCH: &str = "2.10.0";

/// Rust's keywords and crates, cargo's folders, and what the template depends on.
const RESERVED: &str = "abstract alloc as async await become box break build const continue core \
    crate criterion deps do dyn else enum examples extern false final fn for gen if impl in \
    incremental let loop macro match mod move mut override priv proc_macro pub ref return self \
    static std struct super tch tch_xpu tch_xpu_build test trait true try type typeof unsafe \
    unsized use virtual where while yield";

/// Create a crate with an ESIMD kernel, a program, a test, a benchmark and the settings of its wheel
///
/// The crate depends on the checkout or git commit that this command was installed from, unless
/// --path, --git or --version names another source.
#[derive(clap::Args)]
pub struct Args {
    /// A folder that is empty or does not exist
    dir: PathBuf,
    /// The crate's name [default: from DIR]
    #[arg(long)]
    name: Option<String>,
    /// Depend on this checkout of tch-xpu
    #[arg(long, group = "source", value_name = "CHECKOUT")]
    path: Option<PathBuf>,
    /// Depend on tch-xpu in this git repository
    #[arg(long, group = "source", value_name = "URL")]
    git: Option<String>,
    /// Depend on this version of tch-xpu from a registry
    #[arg(long, group = "source")]
    version: Option<String>,
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let dir = Vacant::new(&args.dir)?;
    let name = crate_name(&dir.path, args.name.as_deref())?;
    let given = (args.git.map(|url| Origin::Git { url, commit: None }))
        .or(args.version.map(Origin::Registry))
        .or(args.path.map(Origin::Checkout));
    let [library, build, requirement] = given.unwrap_or_else(Origin::own).dependencies()?;
    let (tch, installed, warnings) = choose_tch();
    let config = cargo_config(&tch, installed.as_deref())?;
    // The toolchain's place is this machine's own.
    let ignored = installed.map_or(String::new(), |_| format!("/{CARGO_CONFIG}\n"));
    let project = name.trim_end_matches(['-', '_']);
    let package: PackageName = project.parse()?;
    let values = [
        ("name", &*name),
        ("crate", &name.replace('-', "_")),
        ("library", &library),
        ("build", &build),
        ("project", project),
        ("module", &package.as_dist_info_name()),
        ("requirement", &requirement),
        ("tch", tch.version),
        ("ignored", &ignored),
    ];
    let filled = |&(name, template)| (name, fill(template, &values));
    dir.fill(|aside| {
        let config = config.map(|text| (CARGO_CONFIG, text));
        for (name, text) in TEMPLATE.iter().map(filled).chain(config) {
            let path = aside.join(name);
            fs::create_dir_all(path.parent().unwrap_or(aside))?;
            fs::write(path, text)?;
        }
        Ok(())
    })?;
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    Ok(writeln!(
        out,
        "created the crate {name} in {}; run `cargo test` there",
        args.dir.display()
    )?)
}

/// What the build of tch must be told: where the libtorch of `setup` is, or how to take another.
fn cargo_config(tch: &Tch, installed: Option<&Path>) -> anyhow::Result<Option<String>> {
    if let Some(prefix) = installed {
        let comment = "# The libtorch of `tch-xpu setup`, as `tch-xpu env --cargo` prints it.";
        return Ok(Some(format!("{comment}\n{}", setup::cargo_config(prefix)?)));
    }
    Ok(tch.cargo_config().map(|config| {
        format!(
            "# tch {} is made for PyTorch {}, and needs this for yours.\n{config}",
            tch.version, tch.made_for
        )
    }))
}

/// The tch for the libtorch that cargo would use, or else for Python's; that libtorch's folder, if it
/// is the one of `setup`; and what is left to do. Python's goes before that one if it has XPU.
fn choose_tch() -> (Tch, Option<PathBuf>, Vec<String>) {
    let mut warnings = Vec::new();
    let mut libtorch = Libtorch::find().ok();
    if libtorch.as_ref().is_none_or(|found| found.is_fallback)
        && let Ok(python) = Libtorch::of_python()
        && (python.has_xpu || libtorch.is_none())
    {
        let hint = "cargo will find Python's PyTorch only once you set LIBTORCH_USE_PYTORCH=1";
        warnings.push(hint.to_owned());
        libtorch = Some(python);
    }
    let installed = libtorch.as_ref().filter(|libtorch| libtorch.is_installed);
    let installed = installed.and_then(|it| Some(it.lib_dir.parent()?.to_owned()));
    let tch = libtorch.as_ref().and_then(Libtorch::tch).unwrap_or_else(|| {
        let version = libtorch.and_then(|libtorch| libtorch.version);
        let tch = Tch::nearest(version.as_deref().unwrap_or(DEFAULT_TORCH));
        warnings.push(format!(
            "no supported libtorch was found, so the crate asks for tch {}, which needs PyTorch {}; \
             see `tch-xpu doctor`",
            tch.version, tch.made_for
        ));
        tch
    });
    (tch, installed, warnings)
}

fn crate_name(dir: &Path, given: Option<&str>) -> anyhow::Result<String> {
    let name = given.map_or_else(
        || name_for(&dir.file_name().unwrap_or_default().to_string_lossy()),
        str::to_owned,
    );
    let plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        bail!(
            "`{name}` cannot name a crate; give --name a letter followed by letters, digits, - and _"
        );
    }
    let reserved = RESERVED
        .split_whitespace()
        .any(|word| word == name.to_lowercase().replace('-', "_"));
    ensure!(
        !reserved,
        "`{name}` is taken by Rust, cargo or a dependency; choose another with --name"
    );
    Ok(name)
}

/// `Démo kernels` becomes `demo-kernels`.
fn name_for(folder: &str) -> String {
    let ascii = deunicode::deunicode(folder).to_lowercase();
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
}

/// Replaces each `@key@` in one pass, so that a value is never taken for a key.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |key| {
        values
            .iter()
            .find(|(name, _)| *name == key)
            .expect("the template uses known keys")
            .1
    };
    let parts = template.split('@').enumerate();
    parts
        .map(|(index, part)| if index % 2 == 0 { part } else { value(part) })
        .collect()
}
