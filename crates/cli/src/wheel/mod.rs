//! `tch-xpu wheel`
//!
//! A wheel is the kernel library, Python that is generated from its signatures, and a private copy
//! of the runtime of `tch_xpu`. Only the kernels are compiled, and a crate if the project names one.

mod archive;
mod bindings;
mod cargo;
mod editable;
mod function;
mod hub;
mod imports;
mod metadata;
pub mod module;
mod names;
mod package;
mod parameters;
mod platform;
mod project;
mod requirement;
mod runtime;
mod shapes;
mod source;
mod tree;
mod variants;

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use tch_xpu_abi::gpu::Gmdid;
use tch_xpu_abi::library::{ImageKind, LibraryFile};
use tch_xpu_build::Kernels;

use archive::Package;
use metadata::Metadata;
use project::Project;
pub use requirement::without_secret;
use runtime::Runtime;
use tree::Tree;

/// Turn a project's kernels into a self-contained Python wheel
///
/// DIR has a pyproject.toml with a [tool.tch-xpu] table, as `tch-xpu new` writes. The path of each
/// file written is printed.
#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    dir: PathBuf,
    /// The folder for the wheels [default: DIR/dist]
    #[arg(short, long, value_name = "OUT_DIR")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    layout: Layout,
    /// Also write a wheel for each GPU family, the null variant and their index; needs variantlib
    #[arg(long)]
    variants: bool,
    /// Build for these targets, in place of the project's
    #[arg(short, long, value_name = "T[,T...]")]
    target: Vec<String>,
    /// Add a CPU build that checks memory accesses and races
    #[arg(long)]
    check: bool,
    /// Build for the CPU so that gdb stops in kernels and shows their variables
    #[arg(long)]
    debug: bool,
    /// Commands to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print the core metadata and build nothing, for the source archives of `tch_xpu.build`
    #[arg(long, hide = true)]
    metadata: bool,
    /// Print, as JSON, the files of such an archive, and build nothing
    #[arg(long, hide = true)]
    archive_files: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Layout {
    /// A wheel, for pip
    #[default]
    Wheel,
    /// The folder OUT_DIR/build, for Hugging Face's `kernels`
    Hub,
    /// A wheel that builds the project whenever it is imported, for `pip install -e`
    #[value(hide = true)]
    Editable,
    /// What that imports, in the build cache
    #[value(hide = true)]
    Module,
}

/// What all wheels of one run share.
struct Builder<'a> {
    args: &'a Args,
    project: Project,
    tree: Tree,
    metadata: Metadata,
    runtime: Runtime,
}

/// A finished wheel.
struct Wheel {
    path: PathBuf,
    /// The targets as the build resolved them.
    targets: Vec<String>,
    /// The GPUs it has machine code for.
    gmdids: Vec<Gmdid>,
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let project = Project::read(&args.dir)?;
    ensure!(
        !args.variants || args.layout == Layout::Wheel,
        "--variants is for wheels alone"
    );
    let targets = match args.target.is_empty() {
        true => project.targets(),
        false => args.target.clone(),
    };
    if args.layout == Layout::Module {
        env::set_current_dir(&args.dir)?;
        return editable::refresh(&project, &args.kernels(&project, &targets), out);
    }
    let output = args.output.clone().unwrap_or(args.dir.join("dist"));
    let distribution = project.about.distribution(&project.source)?;
    let tree = Tree::new(&args.dir, Some(&output), &distribution)?;
    let mut metadata = Metadata::of(&project, &tree)?;
    if args.archive_files {
        let files = project.archive_files(&tree, &metadata)?;
        return Ok(serde_json::to_writer(out, &files)?);
    }
    if args.metadata {
        // A wheel adds to these, as its compilers demand.
        metadata.add("Dynamic", "Requires-Dist");
        metadata.add("Dynamic", "License-File");
        return Ok(write!(out, "{metadata}")?);
    }
    ensure!(
        output.is_dir() || !output.exists(),
        "the output {} is not a folder",
        output.display()
    );
    let absolute = std::path::absolute(&output).context("the output folder's name is empty")?;
    let runtime = Runtime::find()?;
    // So that paths in `flags` mean the same here as under pip.
    env::set_current_dir(&args.dir)?;
    let builder = Builder {
        args: &args,
        project,
        tree,
        metadata,
        runtime,
    };
    if args.layout == Layout::Hub {
        let (built, package, metadata) = builder.package(&targets, tempfile::tempdir()?.path())?;
        for name in hub::write(
            &absolute,
            &built,
            package,
            &metadata,
            &builder.project.module,
        )? {
            writeln!(out, "{}", output.join(name).display())?;
        }
        return Ok(());
    }
    // It fails before the long builds, not after them.
    let provider = args.variants.then(|| variants::prepare(&builder.project));
    let provider = provider.transpose()?;

    let work = tempfile::tempdir()?;
    let plain = builder.build(&targets, work.path())?;
    let mut files = vec![plain.path.clone()];
    if let Some(provider) = provider {
        files.extend(variants::build(
            &builder,
            &provider,
            &plain.targets,
            work.path(),
        )?);
    }
    let names = publish(&files, &absolute)
        .with_context(|| format!("cannot write to {}", output.display()))?;
    for name in names {
        writeln!(out, "{}", output.join(name).display())?;
    }
    Ok(())
}

impl Args {
    fn kernels(&self, project: &Project, targets: &[String]) -> Kernels {
        let mut kernels = project.kernels();
        kernels.targets(targets).debug(self.debug);
        if self.check {
            kernels.check(true);
        }
        if let Some(jobs) = self.jobs {
            kernels.jobs(jobs.get());
        }
        kernels
    }
}

/// What a package's library can run on.
struct Fit {
    /// The wheel's platform tag.
    tag: String,
    targets: Vec<String>,
    gmdids: Vec<Gmdid>,
    /// The releases of oneAPI that it has GPU code from.
    releases: BTreeSet<(u32, u32)>,
}

impl Builder<'_> {
    /// Writes the wheel for these targets into `folder`.
    fn build(&self, targets: &[String], folder: &Path) -> anyhow::Result<Wheel> {
        let (fit, package, metadata) = self.package(targets, folder)?;
        Ok(Wheel {
            path: archive::write(folder, &metadata, &fit.tag, &self.project.module, package)?,
            targets: fit.targets,
            gmdids: fit.gmdids,
        })
    }

    fn package(
        &self,
        targets: &[String],
        folder: &Path,
    ) -> anyhow::Result<(Fit, Package, Metadata)> {
        let mut kernels = self.args.kernels(&self.project, targets);
        kernels.progress(|step| eprintln!("{step}"));
        let built = kernels.build_to(folder.join("kernels"));
        let built = built.map_err(|error| self.project.locate(error))?;
        crate::build::print_warnings(&built);

        let bytes = fs::read(&built.path)?;
        let library = LibraryFile::parse(&bytes)?;
        let extensions = self.runtime.extensions_for(&library)?;
        let rust = self.project.rust_module(&built.targets, self.args.check)?;
        let of_crate = rust.as_ref().map(cargo::Module::image).transpose()?;
        let binaries = extensions.iter().map(|(_, image)| image).chain(&of_crate);
        let tag = platform::tag(library.images.iter().chain(binaries));
        let mut files = package::files(self, &extensions, &library, rust.as_ref())?;
        if self.args.layout == Layout::Editable {
            files = editable::package(files, &self.args.target, rust.as_ref())?;
        }
        let mut metadata = self.metadata.clone();
        if let Some(torch) = runtime::torch_requirement(&library) {
            metadata.add("Requires-Dist", &torch);
        }
        metadata.add_license("tch-xpu/LICENSES.txt", self.runtime.licenses.clone());
        if let Some(rust) = &rust {
            metadata.add_license("crate/LICENSES.txt", rust.licenses.clone());
        }
        for (name, terms) in runtime::compiler_licenses()? {
            metadata.add_license(&format!("oneapi/{name}"), terms);
        }
        let on_gpu = library
            .images
            .iter()
            .filter(|image| image.kind == ImageKind::Gpu);
        let fit = Fit {
            tag,
            targets: built.targets,
            gmdids: library.images[0].gmdids.clone(),
            releases: on_gpu
                .filter_map(|image| image.compiler)
                .map(|it| (it.year, it.update))
                .collect(),
        };
        Ok((fit, files, metadata))
    }
}

/// Copies all files aside before it replaces any, so that a full disk spoils no earlier wheel.
fn publish<'a>(files: &'a [PathBuf], output: &Path) -> anyhow::Result<Vec<&'a Path>> {
    fs::create_dir_all(output)?;
    let aside = tempfile::tempdir_in(output)?;
    let name = |file: &'a PathBuf| Path::new(file.file_name().unwrap_or_default());
    for file in files {
        fs::copy(file, aside.path().join(name(file)))?;
    }
    for name in files.iter().map(name) {
        let (from, to) = (aside.path().join(name), output.join(name));
        match fs::symlink_metadata(&to).is_ok_and(|found| !found.is_file()) {
            true => tch_xpu_build::write_file(&to, &fs::read(from)?)?,
            false => fs::rename(from, to)?,
        }
    }
    Ok(files.iter().map(name).collect())
}
