//! Finds the machine code of the kernels that ran.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::gpu::{Gmdid, Limits};
use tch_xpu_build::inspect::{Kernel, Report, Selection};

use super::counts::Shape;

pub struct Finder {
    gpu: &'static Limits,
    /// Each library's kernels for that GPU. Only those that ran are disassembled.
    libraries: HashMap<PathBuf, Vec<Kernel>>,
    pub notes: BTreeSet<String>,
}

impl Finder {
    pub fn new(gpu: &'static Limits) -> Self {
        Self {
            gpu,
            libraries: HashMap::new(),
            notes: BTreeSet::new(),
        }
    }

    pub fn find(&mut self, libraries: &[PathBuf], shape: &Shape) -> Option<Kernel> {
        let found = (libraries.iter()).find_map(|path| self.find_in(path, &shape.symbol));
        let note = match &found {
            None => format!(
                "some kernels have no machine code: build their library for {}, or their sources under `profile`",
                self.gpu.target
            ),
            Some(it) if shape.registers == 256 && it.registers != 256 && shape.lanes == 1 => {
                "only the linker was asked for 256 registers; ask the compiler too, for the right machine code".into()
            }
            Some(_) => return found,
        };
        self.notes.insert(note);
        None
    }

    fn find_in(&mut self, path: &Path, symbol: &str) -> Option<Kernel> {
        let gpu = self.gpu.gmdid();
        let kernels = self.libraries.entry(path.to_owned()).or_insert_with(|| {
            let report = fs::read(path).map(|bytes| Report::of_bytes(&bytes, None));
            let kernels = report.iter().flatten().flat_map(Report::kernels);
            let id = |it: &Kernel| it.gmdid.as_ref()?.parse::<Gmdid>().ok();
            let mut kernels = Vec::from_iter(
                (kernels.filter(|it| id(it).is_some_and(|id| id.runs_on(gpu)))).cloned(),
            );
            kernels.sort_by_key(|it| id(it) != Some(gpu));
            kernels
        });
        let kernel = kernels.iter_mut().find(|it| it.symbol == symbol)?;
        if kernel.code.is_none() {
            let selection = Selection {
                kernel: Some(symbol),
                target: kernel.gmdid.as_deref(),
                drops_assembly: true,
                progress: None,
            };
            let report = Report::of_selection(path, selection).ok()?;
            kernel.code = report
                .kernels()
                .find(|it| it.symbol == symbol)?
                .code
                .clone();
            self.notes.extend(report.notes);
        }
        Some(kernel.clone())
    }
}
