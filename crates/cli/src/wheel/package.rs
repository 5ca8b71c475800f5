//! The files of a wheel's package.

use std::collections::BTreeSet;
use std::fs;
use std::path::{MAIN_SEPARATOR, Path};

use anyhow::{Context, ensure};
use tch_xpu_abi::library::LibraryFile;

use super::archive::{Files, Package};
use super::cargo::Module;
use super::runtime::Extension;
use super::{Builder, Tree, imports};

/// By their paths in the package.
pub fn files(
    Builder {
        project,
        tree,
        runtime,
        ..
    }: &Builder<'_>,
    extensions: &[Extension<'_>],
    library: &LibraryFile<'_>,
    rust: Option<&Module>,
) -> anyhow::Result<Package> {
    let module = &project.module;
    let mut files = project.bindings(library)?.files(library)?;
    files.insert("py.typed".to_owned(), Vec::new());
    let python = runtime.files.iter().map(|(name, text)| (&**name, &**text));
    let private = python.chain(extensions.iter().map(|(name, image)| (*name, image.bytes)));
    files.extend(private.map(|(name, bytes)| (format!("_tch_xpu/{name}"), bytes.to_vec())));
    for (name, bytes) in rust.iter().flat_map(|it| it.files()) {
        ensure!(
            name != "__init__.py" && files.insert(name.clone(), bytes).is_none(),
            "the crate would be {name}, which the wheel needs for itself; rename its library"
        );
    }

    let mut programs = BTreeSet::new();
    if let Some(folder) = &project.settings.python {
        let own = read_folder(tree, folder.as_ref());
        let own = own.map_err(|error| project.source.at(folder, format!("{error:#}")))?;
        programs = own.programs;
        let own = own.files;
        if own.contains_key(&format!("{module}/__init__.py")) && !own.contains_key("__init__.py") {
            let inner = folder.as_ref().join(module);
            let message = format!(
                "wanted the package's own folder, found the one above it; name {}",
                inner.display()
            );
            return Err(project.source.at(folder, message));
        }
        for (name, bytes) in own {
            if files.insert(name.clone(), bytes).is_some() && name != "py.typed" {
                let message = format!("the folder has {name}, which the wheel needs for itself");
                return Err(project.source.at(folder, message));
            }
        }
    }
    let init = "from ._kernels import *\nfrom ._kernels import __all__ as __all__\n";
    files.entry("__init__.py".to_owned()).or_insert(init.into());
    if let Some(folder) = &project.settings.python {
        imports::check(project, folder.as_ref(), &files)?;
    }
    Ok(Package { files, programs })
}

/// What may be published of `folder`, by relative path.
fn read_folder(tree: &Tree, folder: &Path) -> anyhow::Result<Package> {
    let (place, mut files, mut programs) = (tree.resolve(folder)?, Files::new(), BTreeSet::new());
    for name in tree.files(folder)? {
        let path = place.join(&name);
        let name =
            (name.to_str()).with_context(|| format!("the name {} is not UTF-8", path.display()))?;
        let name = name.replace(MAIN_SEPARATOR, "/");
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        programs.extend(may_run(&fs::metadata(&path)?).then(|| name.clone()));
        files.insert(name, bytes);
    }
    Ok(Package { files, programs })
}

#[cfg(unix)]
fn may_run(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0
}

#[cfg(not(unix))]
fn may_run(_: &fs::Metadata) -> bool {
    false
}
