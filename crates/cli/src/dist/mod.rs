//! `tch-xpu dist`. It reads the program and its libraries, and never runs them.

mod elf;
mod gather;
mod opened;
mod system;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use itertools::Itertools;

use crate::folder::Vacant;
use elf::{Dynamic, Patch};
use gather::Gathered;

/// Marks a folder with the CPU's driver, and lists that for conda's OpenCL loader, which otherwise
/// looks where it was installed. `src/sys/moved_driver.rs` of the crate tch-xpu points it here.
const VENDORS: &str = "lib/tch-xpu-vendors";

pub fn run(args: crate::DistArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let dir = Vacant::new(&args.output)?;
    let unreadable = || format!("cannot read {}", args.program.display());
    let source = args.program.canonicalize().with_context(unreadable)?;
    let name = args.program.file_name().filter(|_| source.is_file());
    let name = name.with_context(|| format!("{} is not a file", args.program.display()))?;
    let bytes = fs::read(&source).with_context(unreadable)?;
    let unsuitable = || format!("{} cannot be gathered", args.program.display());
    let program = Dynamic::parse(&*bytes).with_context(unsuitable)?;
    ensure!(
        program.is_program,
        "wanted a program, found the shared library {}",
        args.program.display()
    );
    let patches = program.as_shipped_program().with_context(unsuitable)?;
    let gathered = Gathered::of(&source, &bytes, &program, &args.with)?;

    let place = Path::new("bin").join(name);
    let mut size = 0;
    dir.fill(|aside| {
        for folder in ["bin", "lib"] {
            fs::create_dir(aside.join(folder))?;
        }
        size = copy(&source, &aside.join(&place), &patches)?;
        size += copy_libraries(&gathered, &aside.join("lib"))?;
        register_driver(&gathered, aside)
    })?;

    for warning in &gathered.warnings {
        eprintln!("warning: {warning}");
    }
    let dynamics = gathered.files.values().flat_map(|file| &file.dynamic);
    let glibc = dynamics.chain([&program]).map(|it| it.glibc).max();
    let glibc = format!("glibc 2.{}", glibc.unwrap_or_default());
    Ok(writeln!(
        out,
        "gathered {} with {} files that it loads, {}\nthe machine that runs it needs {}",
        args.output.join(place).display(),
        gathered.files.len(),
        HumanBytes(size),
        [&glibc].into_iter().chain(&gathered.of_system).join(", "),
    )?)
}

/// The loader maps a file once, by however many names it is asked for. So those stay one file.
fn copy_libraries(gathered: &Gathered, lib: &Path) -> anyhow::Result<u64> {
    let bar = ProgressBar::new(gathered.files.len() as u64)
        .with_style(ProgressStyle::with_template("{pos}/{len} {wide_msg}")?);
    let mut first_names = BTreeMap::<PathBuf, &str>::new();
    let mut size = 0;
    for (name, file) in bar.wrap_iter(gathered.files.iter()) {
        bar.set_message(name.clone());
        let first = *first_names.entry(file.path.canonicalize()?).or_insert(name);
        if first == name {
            let patches = file.dynamic.iter().flat_map(Dynamic::as_shipped_library);
            size += copy(&file.path, &lib.join(name), &Vec::from_iter(patches))?;
        } else {
            symlink(first, lib.join(name))?;
        }
    }
    bar.finish_and_clear();
    Ok(size)
}

fn copy(from: &Path, to: &Path, patches: &[Patch]) -> anyhow::Result<u64> {
    let copy = || {
        let size = fs::copy(from, to)?;
        let mode = fs::metadata(to)?.permissions().mode();
        fs::set_permissions(to, PermissionsExt::from_mode(mode & 0o755 | 0o200))?;
        let file = File::options().write(true).open(to)?;
        for Patch { offset, bytes } in patches {
            file.write_all_at(bytes, *offset)?;
        }
        std::io::Result::Ok(size)
    };
    copy().with_context(|| format!("cannot copy {}", from.display()))
}

/// Khronos's loader, which Intel ships, is told of a driver beside libsycl in any program.
fn register_driver(gathered: &Gathered, dir: &Path) -> anyhow::Result<()> {
    if !gathered.files.contains_key(opened::CPU_DRIVER) {
        return Ok(());
    }
    fs::create_dir(dir.join(VENDORS))?;
    if let Some(loader) = gathered.files.get(opened::OPENCL_LOADER)
        && memchr::memmem::find(&fs::read(&loader.path)?, b"OPENCL_VENDOR_PATH\0").is_some()
    {
        let entry = format!("{}\n", opened::CPU_DRIVER);
        fs::write(dir.join(VENDORS).join("intel-cpu.icd"), entry)?;
    }
    Ok(())
}
