//! Refuses a package that could not be imported. Python itself reads the code, and runs none of it.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};

use super::archive::Files;
use super::{Project, runtime};

/// `files` is the whole package, of which the user's part came from `folder`.
pub fn check(project: &Project, folder: &Path, files: &Files) -> anyhow::Result<()> {
    let copy = tempfile::tempdir()?;
    for (name, bytes) in files {
        let path = copy.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(
            path,
            if name.ends_with(".py") {
                bytes
            } else {
                &[][..]
            },
        )?;
    }
    let arguments = [
        project.module.as_ref(),
        copy.path().as_os_str(),
        folder.as_os_str(),
    ];
    // Isolated, so that no file of the project's stands in for a module.
    let output = runtime::python("-I", include_str!("imports.py"), &arguments);
    let output =
        output.context("checking the imports of the `python` folder needs a python on PATH")?;
    eprint!("{}", String::from_utf8_lossy(&output.stdout));
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(())
}
