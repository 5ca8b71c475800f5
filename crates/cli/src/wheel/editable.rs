//! `pip install -e`: a wheel with this command and the runtime, which builds the rest at each import.

use std::io::Write;
use std::{env, fs};

use serde_json::json;
use tch_xpu_abi::library::LibraryFile;
use tch_xpu_build::Kernels;

use super::archive::Package;
use super::cargo::Module;
use super::{Project, module};

/// From the whole package of the project, which is the working folder.
pub fn package(
    Package { mut files, .. }: Package,
    targets: &[String],
    rust: Option<&Module>,
) -> anyhow::Result<Package> {
    files.retain(|name, _| {
        name.starts_with("_tch_xpu/") || rust.is_some_and(|it| it.file() == *name)
    });
    let program = format!("_tch_xpu/tch-xpu{}", env::consts::EXE_SUFFIX);
    let settings = json!({"program": program, "project": env::current_dir()?, "targets": targets});
    files.extend([
        (
            "__init__.py".to_owned(),
            include_bytes!("editable.py").to_vec(),
        ),
        ("_editable.json".to_owned(), settings.to_string().into()),
        (program.clone(), fs::read(env::current_exe()?)?),
    ]);
    Ok(Package {
        files,
        programs: [program].into(),
    })
}

/// Prints, as JSON, the folders of the package: the project's own, if it has one, and what was built.
pub fn refresh(project: &Project, kernels: &Kernels, out: &mut impl Write) -> anyhow::Result<()> {
    let bytes = module::library(kernels)?;
    let library = LibraryFile::parse(&bytes)?;
    let built = module::store(&project.bindings(&library)?, &library)?.with_file_name("");
    let own = project
        .settings
        .python
        .iter()
        .map(|folder| std::path::absolute(folder.as_ref()));
    let folders: Vec<_> = own.chain([Ok(built)]).collect::<Result<_, _>>()?;
    Ok(serde_json::to_writer(out, &folders)?)
}
