//! What the processes of a run leave in a folder, and the report that is made of it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitStatus;
use std::{env, fmt};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tch_xpu_abi::fault::{Fault, SourceLine};
use tch_xpu_build::emulate::Settings;

/// The variable that names the folder.
pub const FOLDER: &str = "TCH_XPU_EMULATE_REPORT";
/// A line of JSON for each [`Entry`].
const ENTRIES: &str = "entries";
/// Three counters of 64 bits, which `adapter/report.hpp` maps: launches, findings that were not
/// recorded, and sampled launches.
const COUNTS: &str = "counts";
const MOST_PRINTED: usize = 20;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::TempDir::with_prefix("tch-xpu-")?;
        fs::write(folder.path().join(COUNTS), [0; 24])?;
        fs::write(folder.path().join(ENTRIES), "")?;
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    NotBuilt(String),
    Finding(Box<Finding>),
}

impl Entry {
    pub fn record(&self) -> anyhow::Result<()> {
        let folder = env::var_os(FOLDER).with_context(|| format!("{FOLDER} is not set"))?;
        let mut file = File::options()
            .append(true)
            .open(Path::new(&folder).join(ENTRIES))?;
        // One write, so that the lines of two processes do not mix.
        Ok(file.write_all((serde_json::to_string(self)? + "\n").as_bytes())?)
    }
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Line {
    file: String,
    line: u32,
}

/// A fault of checked mode, or another failure of a kernel.
#[derive(Default, Serialize, Deserialize)]
pub struct Finding {
    kernel: String,
    kind: String,
    detail: String,
    allocation: Option<String>,
    offset: Option<i64>,
    item: Vec<u64>,
    group: Vec<u64>,
    lines: Vec<Line>,
    other_lines: Vec<Line>,
    count: u64,
    pub message: String,
}

impl Finding {
    pub fn of(fault: &Fault) -> Self {
        let line = |it: &SourceLine| Line {
            file: it.file.clone(),
            line: it.line,
        };
        Self {
            message: fault.text(),
            lines: fault.lines.iter().map(line).collect(),
            other_lines: fault.other_lines.iter().map(line).collect(),
            kernel: fault.kernel.clone(),
            kind: fault.kind.to_string(),
            detail: fault.detail.clone(),
            allocation: fault.argument.clone(),
            offset: Some(fault.offset),
            item: fault.item.clone(),
            group: fault.group.clone(),
            count: 1,
        }
    }

    pub fn of_failure(kernel: &str, detail: String) -> Self {
        Self {
            message: format!("kernel `{kernel}` failed on the CPU executor: {detail}"),
            kernel: kernel.into(),
            kind: "failure".into(),
            detail,
            count: 1,
            ..Self::default()
        }
    }

    fn repeats(&self, other: &Self) -> bool {
        (&self.kernel, &self.kind, &self.lines) == (&other.kernel, &other.kind, &other.lines)
            && (!self.lines.is_empty() || self.detail == other.detail)
    }
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    devices: Vec<&'static str>,
    checked: bool,
    command_status: u8,
    pub status: u8,
    pub launches: u64,
    /// Those of which only a sample ran.
    sampled: u64,
    seed: Option<u64>,
    /// The first of each kind, kernel and line.
    faults: Vec<Finding>,
    not_built: BTreeSet<String>,
}

impl Report {
    pub fn read(folder: &Folder, settings: &Settings, status: ExitStatus) -> anyhow::Result<Self> {
        let read = |name| fs::read(folder.path().join(name)).context("the run's records are gone");
        let (counts, entries) = (read(COUNTS)?, read(ENTRIES)?);
        let count = |index: usize| {
            counts
                .as_chunks()
                .0
                .get(index)
                .map_or(0, |it| u64::from_ne_bytes(*it))
        };
        let (mut faults, mut not_built) = (Vec::<Finding>::new(), BTreeSet::new());
        for entry in serde_json::Deserializer::from_slice(&entries)
            .into_iter()
            .flatten()
        {
            match entry {
                Entry::NotBuilt(flag) => drop(not_built.insert(flag)),
                Entry::Finding(new) => match faults.iter_mut().find(|old| old.repeats(&new)) {
                    Some(old) => old.count += 1,
                    None => faults.push(*new),
                },
            }
        }
        if count(1) > 0 {
            let lost = "its process ended, or could not start tch-xpu, before it told more";
            faults.push(Finding::of_failure("unknown", lost.into()));
        }
        let command_status = super::code(status);
        Ok(Self {
            version: 1,
            devices: settings.gpus.iter().map(|gpu| gpu.target).collect(),
            checked: settings.checks.is_some(),
            command_status,
            status: command_status.max(u8::from(!faults.is_empty())),
            launches: count(0),
            sampled: count(2),
            seed: settings.checks.map(|it| it.seed).filter(|seed| *seed != 0),
            faults,
            not_built,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for flag in &self.not_built {
            writeln!(f, "tch-xpu: noted, and not built: {flag}")?;
        }
        for fault in self.faults.iter().take(MOST_PRINTED) {
            writeln!(f, "tch-xpu: {}", fault.message)?;
            if fault.count > 1 {
                writeln!(f, "  in {} launches", fault.count)?;
            }
        }
        if self.sampled > 0 {
            writeln!(
                f,
                "tch-xpu: {} launch(es) ran only a sample of their groups, so their outputs are not valid",
                self.sampled
            )?;
        }
        let mode = if self.checked { "checked" } else { "unchecked" };
        let (launches, faults) = (self.launches, self.faults.len());
        writeln!(
            f,
            "tch-xpu: {launches} launch(es), {mode}; {faults} distinct fault(s)"
        )
    }
}
