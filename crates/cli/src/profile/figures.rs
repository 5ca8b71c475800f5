//! A kernel's figures as words, for both the terminal and the page. Counts are means for one launch.

use indicatif::{BinaryBytes, HumanCount};
use itertools::Itertools;
use tch_xpu_abi::gpu::Limits;
use tch_xpu_build::inspect;

use super::Kernel;
use super::counts::{Place, Work};

pub const COLUMNS: [&str; 6] = ["line", "kind", "count", "bytes", "÷ distinct", "for each"];

pub fn size(bytes: u64) -> String {
    BinaryBytes(bytes).to_string().replace(".00", "")
}

pub fn share(part: f64) -> String {
    format!("{:.0}%", 100.0 * part)
}

pub fn place(source: &[Place]) -> String {
    let name = |it: &Place| {
        format!(
            "{}:{}",
            it.file.rsplit('/').next().unwrap_or_default(),
            it.line
        )
    };
    let names = source.iter().map(name).join(" from ");
    Some(names)
        .filter(|it| !it.is_empty())
        .unwrap_or("an unknown line".into())
}

impl Kernel {
    pub fn mean(&self, sum: u64) -> u64 {
        (sum as f64 / self.counted.launches as f64).round() as u64
    }

    pub fn count(&self, sum: u64) -> String {
        HumanCount(self.mean(sum)).to_string()
    }

    pub fn launches(&self) -> String {
        let mut text = format!(
            "{} launch(es) of {:?}",
            self.counted.launches, self.shape.global
        );
        if !self.shape.local.is_empty() {
            text += &format!(" in groups of {:?}", self.shape.local);
        }
        if self.counted.sampled > 0 {
            text += ", of which only a sample is counted";
        }
        text
    }

    /// Each with a label that says where it comes from.
    pub fn facts(&self, gpu: &Limits) -> Vec<[String; 2]> {
        let (counted, all, slots) = (&self.counted, &self.counted.all, &self.modelled);
        let mut counts = vec![format!(
            "{} threads, {} idle; {} of SLM for a group",
            self.count(counted.threads),
            self.count(counted.idle_threads),
            size(counted.slm_bytes)
        )];
        counts.extend(all.kinds().filter(|it| !it.2).map(|(kind, it, _)| {
            let [bytes, distinct] = [it.bytes, it.distinct_bytes].map(|sum| size(self.mean(sum)));
            format!("{kind}s ask for {bytes}, of which {distinct} are distinct")
        }));
        counts.extend((all.dpas > 0).then(|| {
            format!(
                "dpas does {:.1} operations for each byte asked for, and {:.1} for each distinct one",
                all.intensity(all.global().bytes),
                all.intensity(all.global().distinct_bytes)
            )
        }));
        let model = format!(
            "{} of the {}'s {} thread slots have work; {:.2} waves",
            share(slots.share_with_work),
            gpu.name,
            slots.slots,
            slots.waves
        );
        let code = self
            .machine_code
            .as_ref()
            .map_or(vec!["none".into()], machine_code);
        let parts = [
            ("counted", counts),
            ("machine code", code),
            ("modelled", vec![model]),
        ];
        let rows = parts.into_iter().flat_map(|(label, texts)| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            labels
                .zip(texts)
                .map(|(label, text)| [label.to_owned(), text])
        });
        rows.collect()
    }

    /// Under [`COLUMNS`].
    pub fn rows(&self) -> Vec<[String; 6]> {
        let lines = self.counted.lines.iter();
        lines
            .flat_map(|it| self.rows_of(&place(&it.source), &it.work))
            .collect()
    }

    fn rows_of(&self, place: &str, work: &Work) -> Vec<[String; 6]> {
        let row = |kind: &str, count, [bytes, repeats, each]: [String; 3]| {
            [
                place.into(),
                kind.into(),
                self.count(count),
                bytes,
                repeats,
                each,
            ]
        };
        let mut rows = Vec::from_iter(work.kinds().map(|(kind, it, is_slm)| {
            let (bytes, lines) = (size(self.mean(it.bytes)), it.for_each_access(it.lines));
            let rest = match is_slm {
                true => [
                    bytes,
                    String::new(),
                    format!("{lines:.1} bank turns (modelled)"),
                ],
                false => [
                    bytes,
                    format!("{:.2}", it.repeats()),
                    format!("{lines:.1} cache lines"),
                ],
            };
            row(kind, it.accesses, rest)
        }));
        rows.extend(work.multiply_adds.checked_div(work.dpas).map(|each| {
            row(
                "dpas",
                work.dpas,
                [
                    String::new(),
                    String::new(),
                    format!("{each} multiply-adds"),
                ],
            )
        }));
        rows.extend((work.barriers > 0).then(|| row("barrier", work.barriers, Default::default())));
        rows
    }
}

fn machine_code(it: &inspect::Kernel) -> Vec<String> {
    let mut texts = vec![format!(
        "{}: {} registers, {} of spill, {} work-item(s) in a thread",
        it.target,
        it.registers,
        size(it.spill_bytes),
        it.simd_width
    )];
    let Some(code) = &it.code else { return texts };
    let mix = &code.mix;
    texts.push(format!(
        "{} instructions: {} dpas, {} arithmetic, {} moves, {} math, {} messages, {} control",
        code.instructions,
        code.dpas,
        mix.arithmetic,
        mix.moves,
        mix.math,
        mix.messages,
        mix.control
    ));
    texts.push(format!(
        "at most {} of loads in flight",
        size(code.bytes_in_flight)
    ));
    // Tails and short loops are many.
    let loops = code
        .loops
        .iter()
        .filter(|it| it.bytes_in_flight > 0 || it.dpas > 0);
    let loops = loops.sorted_by_key(|it| std::cmp::Reverse((it.dpas, it.bytes_in_flight)));
    texts.extend(loops.take(3).map(|it| {
        format!(
            "the loop {} has {} instructions, {} dpas and {} in flight",
            it.label,
            it.instructions,
            it.dpas,
            size(it.bytes_in_flight)
        )
    }));
    texts
}
