//! The files of a wheel's package.

use std::collections::BTreeSet;
use std::fs;
use std::path::{MAIN_SEPARATOR, Path};

use anyhow::Context;
use sha2::{Digest, Sha256};
use tch_xpu_abi::library::{Container, LibraryFile};

use super::archive::{Files, Package};
use super::names::{self, literal};
use super::runtime::Extension;
use super::{Builder, Project, Tree, function, imports};

/// What the package offers beside its functions.
const EXPORTS: [&str; 8] = [
    "ArgumentError",
    "DeviceError",
    "Error",
    "Fault",
    "KernelError",
    "LoadError",
    "SignatureError",
    "library",
];

/// By their paths in the wheel.
pub fn files(
    Builder {
        project,
        tree,
        runtime,
        ..
    }: &Builder<'_>,
    extensions: &[Extension<'_>],
    library: &LibraryFile<'_>,
) -> anyhow::Result<Package> {
    let (module, outer) = (&project.module, &library.images[0]);
    let file = match outer.container {
        Container::Pe => format!("{module}_kernels.dll"),
        _ => format!("lib{module}_kernels.so"),
    };
    let mut files = Files::from([
        (
            "_kernels.py".to_owned(),
            functions(project, library, &file)?.into(),
        ),
        ("py.typed".to_owned(), Vec::new()),
        (file, outer.bytes.to_vec()),
    ]);
    let python = runtime.files.iter().map(|(name, text)| (&**name, &**text));
    let private = python.chain(extensions.iter().map(|(name, image)| (*name, image.bytes)));
    files.extend(private.map(|(name, bytes)| (format!("_tch_xpu/{name}"), bytes.to_vec())));

    let mut programs = BTreeSet::new();
    if let Some(folder) = &project.settings.python {
        let own = read_folder(tree, folder.as_ref());
        let own = own.map_err(|error| project.source.at(folder, format!("{error:#}")))?;
        programs.extend(own.programs.iter().map(|name| format!("{module}/{name}")));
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
    let files = files
        .into_iter()
        .map(|(name, bytes)| (format!("{module}/{name}"), bytes));
    Ok(Package {
        files: files.collect(),
        programs,
    })
}

/// `_kernels.py`
fn functions(project: &Project, library: &LibraryFile<'_>, file: &str) -> anyhow::Result<String> {
    let signatures = project.signatures(&library.images[0])?;
    let names = names::for_python(signatures.iter().map(|signature| signature.name()));
    let all = EXPORTS.into_iter().chain(names.iter().map(String::as_str));
    let all = all.map(literal).collect::<Vec<_>>().join(", ");
    let (errors, file) = (EXPORTS[..EXPORTS.len() - 1].join(", "), literal(file));
    let build = Sha256::digest(library.images[0].bytes);
    let mut code = format!(
        r#""""The kernels as functions and as operators. `tch-xpu wheel` wrote this file."""

import math as _math
from collections.abc import Callable as _Callable
from pathlib import Path as _Path

import torch

from ._tch_xpu import copies as _copies
from ._tch_xpu import loader as _loader
from ._tch_xpu import ops as _ops
from ._tch_xpu.errors import {errors}
from ._tch_xpu.library import Library as _Library

__all__ = [{all}]

_file = _Path(__file__).absolute().with_name({file})
_loader.extension(_file)
library = _Library(_file)
_build = "{build:x}"
"#
    );
    for (id, (name, signature)) in names.iter().zip(&signatures).enumerate() {
        code += &function::python(&project.module, name, id, signature)?;
    }
    Ok(code)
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
