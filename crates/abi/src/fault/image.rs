//! What a checked image tells of its source: lines, their text, and the faults allowed beside them.

use std::path::PathBuf;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use itertools::Itertools;
use object::{Object, ObjectSection, ObjectSegment};

use super::{Options, Rule, SourceLine};
use crate::cache;

/// Parts of the paths of headers that are not the kernel's author's. The build calls the folder of
/// the compiler's headers `dpcpp`.
const NOT_THE_AUTHORS: &[&str] = &[
    "tch_xpu/executor/",
    "tch_xpu/detail/",
    "dpcpp/sycl/",
    "/include/sycl/",
    "/include/c++/",
    "./tables.cpp",
];
const MOST_QUOTED: usize = 160;

/// The file of a checked image.
pub struct Image<'a> {
    /// A program may not begin at address 0.
    start: u64,
    context: addr2line::Context<EndianSlice<'a, LittleEndian>>,
    allowed: &'a [u8],
    sources: &'a [u8],
}

impl<'a> Image<'a> {
    /// `None` if it is damaged or gone.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let section = |name| {
            file.section_by_name(name)
                .map_or(Ok(&[][..]), |it| it.data())
        };
        let dwarf =
            Dwarf::load(|id| section(id.name()).map(|data| EndianSlice::new(data, LittleEndian)));
        Some(Self {
            start: file.segments().next()?.address(),
            context: addr2line::Context::from_dwarf(dwarf.ok()?).ok()?,
            sources: section("tch_xpu_sources").ok()?,
            allowed: section("tch_xpu_allowed").ok()?,
        })
    }

    /// The author's lines among these return addresses, which count from the start of the image.
    pub fn lines(&self, addresses: &[u64]) -> Vec<SourceLine> {
        let mut lines = Vec::new();
        for address in addresses.iter().take_while(|address| **address != 0) {
            // The call itself is just before where it returns to.
            let call = self.start.wrapping_add(address - 1);
            let Ok(mut frames) = self.context.find_frames(call).skip_all_loads() else {
                continue;
            };
            while let Ok(Some(frame)) = frames.next() {
                let place = frame.location.and_then(|at| at.file.zip(at.line));
                let own =
                    place.filter(|(file, _)| !NOT_THE_AUTHORS.iter().any(|p| file.contains(p)));
                lines.extend(own.map(|(file, line)| SourceLine {
                    file: file.trim_start_matches("./").to_owned(),
                    line,
                }));
            }
        }
        lines.dedup();
        lines
    }

    /// The text of a line, if the build's cache still has the file as it was compiled.
    pub(super) fn quote(&self, at: &SourceLine) -> Option<String> {
        let text = self.source(&at.file)?;
        let text = String::from_utf8_lossy(&text);
        let line = text.lines().nth(at.line.checked_sub(1)? as usize)?;
        let shown = line
            .trim_start_matches('\u{feff}')
            .trim()
            .chars()
            .take(MOST_QUOTED);
        Some(
            shown
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect(),
        )
    }

    /// A source as it was compiled. `None` if the cache has lost it, or two files have that name.
    pub fn source(&self, path: &str) -> Option<Vec<u8>> {
        let copy = self.copies(path.rsplit('/').next()?).into_iter();
        std::fs::read(copy.exactly_one().ok()?).ok()
    }

    /// Where the build's cache keeps the files with this name.
    pub fn copies(&self, name: &str) -> Vec<PathBuf> {
        let variable = |name: &str| {
            std::env::var_os(name)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let builds = cache::root(cfg!(windows), variable).map(|it| it.join(cache::BUILDS));
        let records = str::from_utf8(self.sources).unwrap_or_default().split('\0');
        let digests = records.filter_map(|it| it.strip_prefix(name)?.strip_prefix('/'));
        let copy = |digest| Some(cache::source_copy(builds.as_ref()?, digest));
        digests.unique().filter_map(copy).collect()
    }

    /// Those of `TCH_XPU_ALLOW_HERE`, which hold for its line and the next.
    pub(super) fn rules(&self) -> Result<Vec<Rule>, String> {
        let mut rules = Vec::new();
        for record in String::from_utf8_lossy(self.allowed).split('\0') {
            let Some((file, line, list)) = record.splitn(3, '\n').collect_tuple() else {
                continue;
            };
            let options = Options::default()
                .with_list(list)
                .map_err(|why| format!("{file}:{line}: {why}"))?;
            let line: u32 = line.parse().unwrap_or_default();
            for (rule, line) in options.rules().iter().cartesian_product([line, line + 1]) {
                let line = Some((file.to_owned(), line));
                rules.push(Rule {
                    line,
                    ..rule.clone()
                });
            }
        }
        Ok(rules)
    }
}
