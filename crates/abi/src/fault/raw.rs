//! A checked image's options and its findings, as `fault.hpp` of the executor has them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CStr;
use std::ops::Range;

use super::{Fault, FaultKind, Image, Options, indices};

/// What checked mode lets pass.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawOptions {
    /// A bit for each [`FaultKind`].
    pub allowed: u32,
    /// 1 or 0.
    pub poison: u32,
}

/// Which groups run, and in what order.
#[expect(missing_docs, reason = "fault.hpp explains the fields")]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawChoice {
    pub seed: u64,
    pub sample: u64,
    pub tolerated: u64,
}

/// A fault, or none if its kind is 0.
#[expect(missing_docs, reason = "fault.hpp explains the fields")]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawFault {
    pub kind: u32,
    pub tensor: i32,
    pub offset: i64,
    pub dimensions: u32,
    pub frame_count: u32,
    pub item: [u64; 3],
    pub group: [u64; 3],
    pub frames: [u64; 16],
    pub detail: [u8; 256],
}

/// A fault with its repeats.
#[expect(missing_docs, reason = "fault.hpp explains the fields")]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawFinding {
    pub first: RawFault,
    pub count: u64,
    pub low: i64,
    pub high: i64,
    pub other_frames: [u64; 16],
    pub region: [u8; 40],
    pub is_guess: u32,
    pub is_last: u32,
}

impl Default for RawFinding {
    fn default() -> Self {
        // SAFETY: every field is made of integers.
        unsafe { std::mem::zeroed() }
    }
}

impl RawFinding {
    /// From the bytes of some.
    pub fn from_bytes(bytes: &[u8]) -> Vec<Self> {
        // SAFETY: they are enough, and every field is made of integers.
        let read = |one: &[u8]| unsafe { one.as_ptr().cast::<Self>().read_unaligned() };
        bytes.chunks_exact(size_of::<Self>()).map(read).collect()
    }

    /// What happened.
    pub fn detail(&self) -> String {
        text(&self.first.detail)
    }
}

fn text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

/// An argument of a launch, as a report describes it.
pub struct Tensor<'a> {
    /// Its name.
    pub name: &'a str,
    /// The size of its elements.
    pub element_bytes: i64,
    /// Each size with its stride.
    pub dims: Vec<(i64, i64)>,
}

/// What a launch's findings are read by.
pub struct Launch<'a> {
    /// The kernel's name.
    pub kernel: &'a str,
    /// In the order in which the executor was given them.
    pub tensors: &'a [Tensor<'a>],
    /// The file of its image.
    pub image: &'a [u8],
    /// What it was checked with.
    pub options: Options,
}

impl Launch<'_> {
    /// The faults that are not allowed, one for each kind, line and argument. It fails if the image
    /// has a malformed rule.
    pub fn faults(&self, findings: &[RawFinding]) -> Result<Option<Fault>, String> {
        let image = Image::parse(if findings.is_empty() { &[] } else { self.image });
        let beside = image
            .as_ref()
            .map(Image::rules)
            .transpose()?
            .unwrap_or_default();
        let rules = || self.options.rules().iter().chain(&beside);
        let (mut all, mut seen) = (Vec::<(Fault, Range<i64>)>::new(), HashMap::new());
        for raw in findings {
            let Some(fault) = self.fault(raw, image.as_ref()) else {
                continue;
            };
            if !fault.is_last && rules().any(|rule| rule.allows(&fault)) {
                continue;
            }
            // A race is one, whichever side came first.
            let lines = [&fault.lines, &fault.other_lines].map(|it| it.first().cloned());
            let lines = BTreeSet::from_iter(lines.into_iter().flatten());
            // One line can break several rules of the hardware.
            let has_several = matches!(fault.kind, FaultKind::Surface | FaultKind::Hardware);
            let detail = (has_several || fault.lines.is_empty()).then(|| fault.detail.clone());
            let key = (fault.kind, raw.first.tensor, lines, detail);
            let at = *seen.entry(key).or_insert(all.len());
            if let Some((first, span)) = all.get_mut(at) {
                first.count += fault.count;
                first.is_last |= fault.is_last;
                *span = span.start.min(raw.low)..span.end.max(raw.high);
            } else {
                all.push((fault, raw.low..raw.high));
            }
        }
        // A read that came before its write is told as the race that it is.
        let races = all
            .iter()
            .map(|it| &it.0)
            .filter(|it| !it.other_lines.is_empty());
        let racing =
            races.flat_map(|it| [it.lines.first().cloned(), it.other_lines.first().cloned()]);
        let racing = BTreeSet::from_iter(racing.flatten());
        all.retain(|(it, _)| {
            it.kind != FaultKind::ReadUnwritten
                || it.lines.first().is_none_or(|line| !racing.contains(line))
        });
        let mut all = all
            .into_iter()
            .map(|(fault, span)| self.completed(fault, span, image.as_ref()));
        Ok(all.next().map(|first| Fault {
            more: all.collect(),
            ..first
        }))
    }

    fn fault(&self, raw: &RawFinding, image: Option<&Image>) -> Option<Fault> {
        let first = &raw.first;
        let kind = FaultKind::from_repr(first.kind as usize)?;
        let ids = |ids: &[u64]| {
            ids.iter()
                .copied()
                .take(first.dimensions as usize)
                .collect()
        };
        let lines = |frames: &[u64]| image.map(|it| it.lines(frames)).unwrap_or_default();
        let tensor = usize::try_from(first.tensor)
            .ok()
            .and_then(|at| self.tensors.get(at));
        let is_in_slm = matches!(kind, FaultKind::SlmOutside | FaultKind::SlmRace);
        let region = Some(text(&raw.region)).filter(|it| !it.is_empty());
        // Under `emulate`, allocations take the place of arguments.
        let allocation = region.clone().filter(|it| it.starts_with("malloc_"));
        Some(Fault {
            kernel: self.kernel.to_owned(),
            kind,
            detail: raw.detail(),
            count: raw.count.max(1),
            argument: tensor.map(|it| it.name.to_owned()).or(allocation),
            is_guess: raw.is_guess != 0,
            offset: first.offset,
            indices: None,
            item: ids(&first.item),
            group: ids(&first.group),
            lines: lines(&first.frames),
            other_lines: lines(&raw.other_frames),
            seed: Some(self.options.seed).filter(|seed| *seed != 0),
            more: Vec::new(),
            region: region.or_else(|| is_in_slm.then(|| "SLM".into())),
            shape: Vec::new(),
            quotes: [None, None],
            is_last: raw.is_last != 0,
        })
    }

    /// With its indices and quotes.
    fn completed(&self, mut fault: Fault, bytes: Range<i64>, image: Option<&Image>) -> Fault {
        let tensor = self
            .tensors
            .iter()
            .find(|it| Some(it.name) == fault.argument.as_deref());
        if let Some(Tensor {
            name,
            element_bytes,
            dims,
        }) = tensor.filter(|_| !bytes.is_empty())
        {
            let [first, last] =
                [bytes.start, bytes.end - 1].map(|it| it.div_euclid(*element_bytes));
            fault.indices = Some(format!("{name}[{}]", indices::of(dims, first..last + 1)));
            fault.shape = dims.iter().map(|dim| dim.0).collect();
        }
        fault.quotes = [&fault.lines, &fault.other_lines].map(|lines| image?.quote(lines.first()?));
        fault
    }
}
