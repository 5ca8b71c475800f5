//! `tch-xpu new`

mod origin;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use pep508_rs::PackageName;
use tch_xpu_build::toolchain::{Libtorch, Tch};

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

/// Create a crate with an ESIMD kernel, its test, its benchmark and the settings of its wheel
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
    let dir = std::path::absolute(&args.dir).context("the folder's name is empty")?;
    let is_empty = fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        is_empty || fs::symlink_metadata(&dir).is_err(),
        "{} exists and is not an empty folder",
        args.dir.display()
    );
    let name = crate_name(&dir, args.name.as_deref())?;
    let given = (args.git.map(|url| Origin::Git { url, commit: None }))
        .or(args.version.map(Origin::Registry))
        .or(args.path.map(Origin::Checkout));
    let [library, build, requirement] = given.unwrap_or_else(Origin::own).dependencies()?;
    let (tch, warnings) = choose_tch();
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
    ];
    let filled = |&(name, template)| (name, fill(template, &values));
    let config = tch.cargo_config().map(|config| {
        let comment = format!(
            "# tch {} is made for PyTorch {}, and needs this for yours.",
            tch.version, tch.made_for
        );
        (".cargo/config.toml", format!("{comment}\n{config}"))
    });
    write(&dir, TEMPLATE.iter().map(filled).chain(config))
        .with_context(|| format!("cannot create {}", args.dir.display()))?;
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    Ok(writeln!(
        out,
        "created the crate {name} in {}; run `cargo test` there",
        args.dir.display()
    )?)
}

/// The tch for the libtorch that cargo would use, or else for Python's; and what is left to do.
fn choose_tch() -> (Tch, Vec<String>) {
    let mut warnings = Vec::new();
    let libtorch = Libtorch::find().or_else(|_| {
        let hint = "cargo will find Python's PyTorch only once you set LIBTORCH_USE_PYTORCH=1";
        Libtorch::of_python().inspect(|_| warnings.push(hint.to_owned()))
    });
    let libtorch = libtorch.ok();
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
    (tch, warnings)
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

/// Writes the files aside and then moves them in, so that a full disk leaves no half of a crate.
/// The folder itself is kept, since it may be someone's working folder.
fn write<'a>(dir: &Path, files: impl Iterator<Item = (&'a str, String)>) -> std::io::Result<()> {
    fs::create_dir_all(dir)?;
    let aside = tempfile::tempdir_in(dir)?;
    for (name, text) in files {
        let path = aside.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(aside.path()))?;
        fs::write(path, text)?;
    }
    let names = fs::read_dir(&aside)?.map(|entry| entry.map(|entry| entry.file_name()));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    names
        .iter()
        .try_for_each(|name| fs::rename(aside.path().join(name), dir.join(name)))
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
