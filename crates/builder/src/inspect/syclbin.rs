//! What a SYCLBIN file holds.

use std::collections::BTreeSet;

use serde::Serialize;
use tch_xpu_abi::library::MachineCode;
use tch_xpu_abi::syclbin::{Syclbin, Unit};
use tch_xpu_abi::symbol;

use super::{ImageReport, Reader, Report, SpirvKernel};
use crate::error::Result;

/// What matters for loading and linking a SYCLBIN.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SyclbinReport {
    /// `input`, `object` or `executable`.
    pub state: String,
    /// Its kernels.
    pub kernels: Vec<Symbol>,
    /// The functions that it offers to other bundles.
    pub exports: Vec<Symbol>,
    /// The functions that another bundle must supply.
    pub imports: Vec<Symbol>,
}

/// A kernel or a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name in C++.
    pub name: String,
    /// Its name for a linker.
    pub symbol: String,
}

fn listed<'a>(symbols: impl Iterator<Item = &'a String>, name: fn(&str) -> String) -> Vec<Symbol> {
    let all = symbols.map(|symbol| Symbol {
        name: name(symbol),
        symbol: symbol.clone(),
    });
    Vec::from_iter(all.collect::<BTreeSet<_>>())
}

pub(super) fn report(bytes: &[u8], reader: Reader) -> Result<Report> {
    let file = Syclbin::parse(bytes)?;
    let units = file.units()?;
    let has_spirv = file.modules.iter().any(|module| module.spirv().is_some());
    let machine_code = || units.iter().flat_map(|unit| &unit.machine_code);
    let gmdids: BTreeSet<_> = machine_code().map(|image| image.gmdid).collect();

    let mut notes = Vec::new();
    let code = machine_code().map(|image| MachineCode {
        gmdid: Some(image.gmdid),
        bytes: &image.bytes,
    });
    let mut kernels = reader.kernels(Vec::from_iter(code).iter(), &mut notes)?;
    let is_chosen = |symbol: &str| reader.selection.has_kernel(symbol);
    let wants_spirv = has_spirv && reader.selection.has_target(&["spirv".to_owned()]);
    let symbols = units.iter().flat_map(|unit| &unit.kernels);
    let symbols: BTreeSet<_> = symbols.map(|kernel| &kernel.symbol).collect();
    // ocloc keeps exported functions in a kernel of its own making.
    kernels.retain(|kernel| symbols.contains(&kernel.symbol));
    kernels.sort_by(|a, b| (&a.name, &a.gmdid).cmp(&(&b.name, &b.gmdid)));

    let exports = units.iter().flat_map(|unit| &unit.exports);
    let exports: BTreeSet<_> = exports.filter(|name| !symbol::is_built_in(name)).collect();
    let imports = units.iter().flat_map(|unit| &unit.imports);
    let imports =
        imports.filter(|symbol| !exports.contains(symbol) && !symbol::is_built_in(symbol));
    let targets = gmdids.iter().map(|gmdid| gmdid.target());
    let image = ImageReport {
        kind: "syclbin",
        size: bytes.len(),
        targets: (targets.chain(has_spirv.then(|| "spirv".to_owned()))).collect(),
        gmdids: gmdids.iter().map(ToString::to_string).collect(),
        device_images: units.iter().filter(|u| !u.kernels.is_empty()).count(),
        kernels,
        spirv_kernels: (units.iter().filter(|_| wants_spirv))
            .flat_map(spirv_kernels)
            .filter(|kernel| is_chosen(&kernel.symbol))
            .collect(),
        ..ImageReport::default()
    };
    Ok(Report {
        format: "SYCLBIN",
        syclbin: Some(SyclbinReport {
            state: file.state.to_string(),
            kernels: listed(
                symbols.into_iter().filter(|it| is_chosen(it)),
                symbol::kernel_name,
            ),
            imports: listed(imports, symbol::demangle),
            exports: listed(exports.into_iter(), symbol::demangle),
        }),
        images: vec![image],
        notes,
    })
}

fn spirv_kernels(unit: &Unit) -> impl Iterator<Item = SpirvKernel> {
    let fp64 = unit.needs_fp64();
    unit.kernels.iter().map(move |kernel| SpirvKernel {
        name: kernel.name.clone(),
        symbol: kernel.symbol.clone(),
        fp64,
    })
}
