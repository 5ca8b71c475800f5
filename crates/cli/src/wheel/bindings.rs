//! The Python that makes a library's kernels functions and operators.

use anyhow::{Context, ensure};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tch_xpu_abi::library::{Container, Image, LibraryFile};
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::signature::{ParamKind, Signature};

use super::archive::Files;
use super::function::Function;
use super::names::{self, literal, truth};
use super::shapes::Form;

pub const FILE: &str = "_kernels.py";

/// What the package offers beside its functions.
const EXPORTS: [&str; 9] = [
    "ArgumentError",
    "DeviceError",
    "Error",
    "Fault",
    "KernelError",
    "LoadError",
    "Sampled",
    "SignatureError",
    "library",
];

pub struct Bindings<'a> {
    /// The namespace in `torch.ops`.
    pub module: &'a str,
    /// How the code imports `tch_xpu._runtime`, or its copy.
    pub runtime: &'a str,
    /// The options of checked mode, if the kernels always run in it.
    pub check: Option<&'a str>,
    pub signatures: Vec<Signature>,
}

/// The described kernels and the `declared` ones, by name. `locate` makes the error for one of those.
pub fn signatures(
    library: &Image<'_>,
    declared: &[Signature],
    locate: impl Fn(usize, String) -> anyhow::Error,
) -> anyhow::Result<Vec<Signature>> {
    let manifest = Manifest::of(library)?;
    let mut all = manifest.kernels().to_vec();
    let plain = library.dispatchers().join(", ");
    for (at, signature) in declared.iter().enumerate() {
        let twice = declared[..at]
            .iter()
            .any(|other| other.name() == signature.name());
        ensure!(
            !twice,
            locate(
                at,
                format!("`{}` has a signature already", signature.name())
            )
        );
        for name in manifest.exports_for(signature) {
            let message = format!("wanted an `extern \"C\"` function `{name}`, found {plain}");
            ensure!(library.exports.contains(&name), locate(at, message));
        }
        if !(manifest.confirms(signature)).map_err(|error| locate(at, error.to_string()))? {
            all.push(signature.clone());
        }
    }
    // Only Rust can pass a struct by reference.
    all.retain(|it| {
        !it.passed()
            .any(|param| matches!(param.kind, ParamKind::Reference { .. }))
    });
    ensure!(
        !all.is_empty(),
        "no kernel has a signature that Python can call: use TCH_XPU_KERNEL, or list `signatures`. \
         The `extern \"C\"` functions are: {plain}"
    );
    all.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(all)
}

impl Bindings<'_> {
    /// [`FILE`], and the library beside it.
    pub fn files(&self, library: &LibraryFile<'_>) -> anyhow::Result<Files> {
        let (module, outer) = (self.module, &library.images[0]);
        let file = match outer.container {
            Container::Pe => format!("{module}_kernels.dll"),
            _ => format!("lib{module}_kernels.so"),
        };
        let code = self.code(&file, &format!("{:x}", Sha256::digest(outer.bytes)))?;
        Ok(Files::from([
            (FILE.to_owned(), code.into()),
            (file, outer.bytes.to_vec()),
        ]))
    }

    fn code(&self, file: &str, build: &str) -> anyhow::Result<String> {
        let Self {
            module,
            runtime,
            check,
            signatures,
        } = self;
        let named = |name: &str| signatures.iter().find(|it| it.name() == name);
        let may_be = |it: &&Signature| Form::InPlace.differs_for(it);
        let is_backward = |it: &&Signature| {
            signatures
                .iter()
                .any(|other| other.backward() == Some(it.name()))
        };
        let all = signatures.iter().map(|it| (it, Form::Allocating, ""));
        let all = all.chain(
            signatures
                .iter()
                .filter(may_be)
                .map(|it| (it, Form::InPlace, "_")),
        );
        let all = all.chain(
            signatures
                .iter()
                .filter(is_backward)
                .map(|it| (it, Form::Into, "_into")),
        );
        let all: Vec<_> = all
            .map(|(it, form, end)| (it, form, format!("{}{end}", it.name())))
            .collect();
        let names = names::for_python(all.iter().map(|(.., name)| name.as_str()));
        let functions = all.iter().zip(&names).enumerate();
        let functions: Vec<_> = functions
            .map(|(id, ((signature, form, _), name))| Function::new(name, id, signature, *form))
            .collect();

        let public = functions
            .iter()
            .filter(|it| it.form != Form::Into)
            .map(|it| it.name);
        let all = EXPORTS.into_iter().chain(public).map(literal).join(", ");
        let (errors, file, check) = (
            EXPORTS[..EXPORTS.len() - 1].join(", "),
            literal(file),
            check
                .filter(|it| !it.is_empty())
                .map_or(truth(check.is_some()).into(), literal),
        );
        let mut code = format!(
            r#""""The kernels as functions and as operators. `tch-xpu` wrote this file."""

import math as _math
from collections.abc import Callable as _Callable
from pathlib import Path as _Path

import torch
from torch.compiler import is_dynamo_compiling as _is_compiling

from {runtime} import copies as _copies
from {runtime} import gradients as _gradients
from {runtime} import loader as _loader
from {runtime} import ops as _ops
from {runtime} import shapes as _shapes
from {runtime}.errors import {errors}
from {runtime}.library import Library as _Library

__all__ = [{all}]

_file = _Path(__file__).absolute().with_name({file})
_loader.extension(_file)
library = _Library(_file, check={check})
_build = "{build}"
"#
        );
        for function in &functions {
            code += &function.python(module, function.signature.backward().and_then(named))?;
        }
        for function in functions.iter().filter(|it| it.form == Form::Allocating) {
            if let Some(name) = function.signature.backward() {
                let backward = functions
                    .iter()
                    .find(|it| it.form == Form::Into && it.signature.name() == name);
                code +=
                    &function.formula(backward.with_context(|| {
                        format!("the backward kernel `{name}` has no signature")
                    })?)?;
            }
        }
        Ok(code)
    }
}
