//! Works out the figures of the kernels that were asked for, on every core.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tch_xpu_abi::gpu::Gmdid;
use tch_xpu_abi::library::{LibraryError, MachineCode};
use tch_xpu_abi::symbol::{kernel_name, short_name};

use super::zebin::Zebin;
use super::{Code, Kernel, disassemble};
use crate::jobs::on_each_core;
use crate::toolchain::Ocloc;

/// Which kernels a [`Report`](super::Report) is to have. The others cost next to nothing.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    /// Text that the name, the short name or the symbol must contain.
    pub kernel: Option<&'a str>,
    /// A target or a GMDID, in lower case.
    pub target: Option<&'a str>,
    /// Leaves [`Code::assembly`] empty, which for a large library saves gigabytes.
    pub drops_assembly: bool,
    /// Is told how many GPU binaries have been read, and of how many.
    pub progress: Option<&'a (dyn Fn(usize, usize) + Sync)>,
}

impl Selection<'_> {
    pub(super) fn has_kernel(&self, symbol: &str) -> bool {
        self.kernel.is_none_or(|text| {
            let name = kernel_name(symbol);
            symbol.contains(text) || name.contains(text) || short_name(&name).contains(text)
        })
    }

    pub(super) fn has_target(&self, names: &[String]) -> bool {
        self.target
            .is_none_or(|target| names.iter().any(|name| name == target))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub selection: Selection<'a>,
    pub ocloc: Option<&'a Ocloc>,
}

impl Reader<'_> {
    pub fn kernels<'a>(
        &self,
        code: impl Iterator<Item = &'a MachineCode<'a>>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Kernel>, LibraryError> {
        let names = |binary: &MachineCode| [target(binary), gmdid(binary).unwrap_or_default()];
        let code = Vec::from_iter(code.filter(|binary| self.selection.has_target(&names(binary))));
        let done = AtomicUsize::new(0);
        let results = on_each_core(&code, |binary| {
            let result = self.read(binary);
            let count = done.fetch_add(1, Relaxed) + 1;
            (self.selection.progress).inspect(|report| report(count, code.len()));
            result
        });
        let mut all = Vec::new();
        for result in results {
            let (kernels, note) = result?;
            all.extend(kernels);
            notes.extend(note.filter(|note| !notes.contains(note)));
        }
        Ok(all)
    }

    /// The kernels of one binary, and why they have no instructions.
    fn read(&self, binary: &MachineCode) -> Result<(Vec<Kernel>, Option<String>), LibraryError> {
        let (mut zebin, target) = (Zebin::parse(binary.bytes)?, target(binary));
        (zebin.kernels).retain(|(kernel, _)| self.selection.has_kernel(&kernel.symbol));
        let ocloc = self.ocloc.filter(|_| !zebin.kernels.is_empty());
        let listings = ocloc
            .map(|ocloc| disassemble::kernels(ocloc, &zebin))
            .transpose();
        let note = (listings.as_ref().err())
            .map(|why| format!("ocloc cannot disassemble the code for {target}: {why}"));
        let mut listings = listings.into_iter().flatten().flatten();
        let count = |listing: String| {
            let mut code = Code::parse(&listing);
            if self.selection.drops_assembly {
                code.assembly = String::new();
            }
            code
        };
        let kernels = zebin.kernels.into_iter().map(|(kernel, _)| Kernel {
            name: kernel_name(&kernel.symbol),
            target: target.clone(),
            gmdid: gmdid(binary),
            code: listings.next().map(count),
            ..kernel
        });
        Ok((kernels.collect(), note))
    }
}

fn target(binary: &MachineCode) -> String {
    binary.gmdid.map_or("gpu".to_owned(), Gmdid::target)
}

fn gmdid(binary: &MachineCode) -> Option<String> {
    binary.gmdid.map(|id| id.to_string())
}
