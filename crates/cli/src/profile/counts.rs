//! What the executor counts, summed over launches.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The text of each source that has a counted line, if the build's cache has it.
pub type Sources = BTreeMap<String, Option<Arc<str>>>;

/// What launches share whose counts are summed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape {
    pub symbol: String,
    /// In SYCL's order. A plain range has no `local`.
    pub global: Vec<u64>,
    pub local: Vec<u64>,
    /// The work-items of a thread on the executor.
    pub lanes: u64,
    /// The register mode that was asked for.
    #[serde(skip_serializing)]
    pub registers: u64,
}

impl Shape {
    /// The groups, and the threads of each, if a thread has `lanes` work-items. In a plain range, each
    /// thread is a group.
    pub fn threads(&self, lanes: u64) -> (u64, u64) {
        let [all, group] = [&self.global, &self.local].map(|it| it.iter().product::<u64>());
        match self.local.is_empty() {
            true => (all.div_ceil(lanes), 1),
            false => (all / group, group.div_ceil(lanes)),
        }
    }
}

/// Accesses of one kind, in the order of `traffic.hpp`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub accesses: u64,
    pub bytes: u64,
    /// Within each launch. They are not counted in SLM.
    pub distinct_bytes: u64,
    /// Cache lines, or in SLM the modelled turns of its banks.
    pub lines: u64,
    /// The same, if the bytes of each access lay side by side.
    pub fewest_lines: u64,
}

impl Traffic {
    fn add(&mut self, other: Self) {
        self.accesses += other.accesses;
        self.bytes += other.bytes;
        self.distinct_bytes += other.distinct_bytes;
        self.lines += other.lines;
        self.fewest_lines += other.fewest_lines;
    }

    pub fn repeats(&self) -> f64 {
        self.bytes as f64 / self.distinct_bytes.max(1) as f64
    }

    pub fn for_each_access(&self, count: u64) -> f64 {
        count as f64 / self.accesses.max(1) as f64
    }
}

/// What a line has done, or a whole kernel.
#[derive(Clone, Default, Serialize)]
pub struct Work {
    pub read: Traffic,
    pub write: Traffic,
    pub atomic: Traffic,
    pub slm_read: Traffic,
    pub slm_write: Traffic,
    pub slm_atomic: Traffic,
    pub dpas: u64,
    pub multiply_adds: u64,
    /// Arrivals of a thread.
    pub barriers: u64,
}

impl Work {
    /// In the order of `Kind` in `profile.hpp`.
    fn traffic_mut(&mut self) -> [&mut Traffic; 6] {
        [
            &mut self.read,
            &mut self.write,
            &mut self.atomic,
            &mut self.slm_read,
            &mut self.slm_write,
            &mut self.slm_atomic,
        ]
    }

    fn add(&mut self, (_, traffic, [dpas, multiply_adds, barriers]): &RawLine) {
        for (sum, more) in self.traffic_mut().into_iter().zip(traffic) {
            sum.add(*more);
        }
        self.dpas += dpas;
        self.multiply_adds += multiply_adds;
        self.barriers += barriers;
    }

    /// Each kind that it has: its name, its counts, and whether it is in SLM.
    pub fn kinds(&self) -> impl Iterator<Item = (&'static str, Traffic, bool)> {
        let all = [
            ("read", self.read, false),
            ("write", self.write, false),
            ("atomic", self.atomic, false),
            ("SLM read", self.slm_read, true),
            ("SLM write", self.slm_write, true),
            ("SLM atomic", self.slm_atomic, true),
        ];
        all.into_iter().filter(|it| it.1.accesses > 0)
    }

    pub fn global(&self) -> Traffic {
        let mut sum = self.read;
        sum.add(self.write);
        sum.add(self.atomic);
        sum
    }

    /// The operations of `dpas` for each of so many bytes. A multiply-add is two.
    pub fn intensity(&self, bytes: u64) -> f64 {
        2.0 * self.multiply_adds as f64 / bytes.max(1) as f64
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

#[derive(Serialize)]
pub struct Line {
    /// The line itself, and then those of the calls that led to it.
    pub source: Vec<Place>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub launches: u64,
    /// Those of which only a sample of the groups ran, and is counted.
    pub sampled: u64,
    pub threads: u64,
    /// Those that used neither memory nor `dpas`.
    pub idle_threads: u64,
    /// The most of a group.
    pub slm_bytes: u64,
    #[serde(flatten)]
    pub all: Work,
    pub lines: Vec<Line>,
}

/// The number that the line was given, its traffic, and its `dpas`, multiply-adds and barriers.
type RawLine = (usize, [Traffic; 6], [u64; 3]);

/// What `Profile::finish` sends.
#[derive(Deserialize)]
pub struct Launch {
    #[serde(flatten)]
    pub shape: Shape,
    slm_bytes: u64,
    /// All, and those that ran.
    groups: [u64; 2],
    working_threads: u64,
    distinct_bytes: [u64; 3],
    lines: Vec<RawLine>,
}

impl Counts {
    /// `sources` has the places of each line, by its number.
    pub fn add(&mut self, launch: &Launch, sources: &[Vec<Place>]) {
        let (groups, each) = launch.shape.threads(launch.shape.lanes);
        let threads = groups.min(launch.groups[1]) * each;
        self.launches += 1;
        self.sampled += u64::from(launch.groups[1] < launch.groups[0]);
        self.threads += threads;
        self.idle_threads += threads.saturating_sub(launch.working_threads);
        self.slm_bytes = self.slm_bytes.max(launch.slm_bytes);
        let earlier = self.all.traffic_mut().map(|it| it.distinct_bytes);
        for raw in &launch.lines {
            self.all.add(raw);
            let source = sources.get(raw.0).cloned().unwrap_or_default();
            let known = self.lines.iter().position(|it| it.source == source);
            let index = known.unwrap_or_else(|| {
                let work = Work::default();
                self.lines.push(Line { source, work });
                self.lines.len() - 1
            });
            self.lines[index].work.add(raw);
        }
        // Two lines may have used the same bytes.
        for (index, bytes) in launch.distinct_bytes.into_iter().enumerate() {
            self.all.traffic_mut()[index].distinct_bytes = earlier[index] + bytes;
        }
    }
}
