//! The profile as one page, which loads nothing else.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::figures::{COLUMNS, size};
use super::{Kernel, Profile};

const MOST_KERNELS: usize = 100;
/// The lines of source around a counted one.
const CONTEXT: u32 = 4;

pub fn of(profile: &Profile) -> String {
    let shown = &profile.kernels[..profile.kernels.len().min(MOST_KERNELS)];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "tch-xpu profile" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Profile for the " (profile.gpu.name) }
                p { "The counts are from the CPU executor, as means for one launch. No GPU ran, and nothing here is a time." }
                pre { (profile.run) }
                @for note in &profile.notes { p { "Note: " (note) "." } }
                @if shown.len() < profile.kernels.len() {
                    p { "These are the " (shown.len()) " kernels of " (profile.kernels.len()) " that ask for the most bytes." }
                }
                h2 { "Arithmetic intensity" }
                p {
                    "Operations of dpas for each byte of global memory: " span.asked { "●" } " asked for, and "
                    span.distinct { "○" } " distinct. The caches must close the gap between the two."
                }
                (plot(shown))
                @for (number, kernel) in (1..).zip(shown) { (section(profile, number, kernel)) }
            }
        }
    };
    page.into_string()
}

/// A row for each kernel, on an axis of powers of 4.
fn plot(kernels: &[Kernel]) -> Markup {
    const LEFT: f64 = 420.0;
    let x = |intensity: f64| LEFT + 75.0 * (intensity.clamp(0.25, 4096.0).log2() / 2.0 + 1.0);
    let height = 24 * kernels.len() + 30;
    html! {
        svg viewBox={ "0 0 980 " (height) } role="img" aria-label="Arithmetic intensity of each kernel" {
            @for tick in (-1..=6).map(|power| 4_f64.powi(power)) {
                line.grid x1=(x(tick)) x2=(x(tick)) y1="20" y2=(height) {}
                text x=(x(tick)) y="14" text-anchor="middle" { (tick) }
            }
            @for (number, kernel) in (1..).zip(kernels) {
                @let (all, y) = (&kernel.counted.all, 24 * number + 14);
                @let [asked, distinct] = [all.global().bytes, all.global().distinct_bytes].map(|it| all.intensity(it));
                a href={ "#kernel-" (number) } {
                    text x="0" y=(y + 4) { (number) ". " (String::from_iter(kernel.name.chars().take(50))) }
                }
                @if all.dpas == 0 {
                    text.faint x=(LEFT + 8.0) y=(y + 4) { "no dpas" }
                } @else {
                    line.gap x1=(x(asked)) x2=(x(distinct)) y1=(y) y2=(y) {}
                    circle.distinct cx=(x(distinct)) cy=(y) r="6" { title { (format!("{distinct:.1}")) } }
                    circle.asked cx=(x(asked)) cy=(y) r="4" { title { (format!("{asked:.1}")) } }
                }
            }
        }
    }
}

fn section(profile: &Profile, number: usize, kernel: &Kernel) -> Markup {
    html! {
        section id={ "kernel-" (number) } {
            h2 { (number) ". " code { (kernel.name) } }
            p { (kernel.launches()) }
            table.facts {
                @for [label, text] in kernel.facts(profile.gpu) { tr { th { (label) } td { (text) } } }
            }
            table.lines {
                tr { @for name in COLUMNS { th { (name) } } }
                @for row in kernel.rows() { tr { @for cell in row { td { (cell) } } } }
            }
            @for (file, text) in kernel.sources.iter().rev() {
                h3 { (file) }
                @match text {
                    Some(text) => (source(kernel, file, text)),
                    None => p.faint { "The build's cache has no copy of this file." },
                }
            }
            h3 { "Advice" }
            @if kernel.advice.is_empty() { p { "None." } }
            ul { @for text in &kernel.advice { li { (text) } } }
        }
    }
}

/// A line's counts take in those of what it calls.
fn source(kernel: &Kernel, file: &str, text: &str) -> Markup {
    let mut marks = BTreeMap::<u32, [u64; 5]>::new();
    for line in &kernel.counted.lines {
        let work = &line.work;
        let in_slm = work.kinds().filter(|it| it.2).map(|it| it.1.bytes).sum();
        let more = [
            work.read.bytes,
            work.write.bytes + work.atomic.bytes,
            in_slm,
            work.dpas,
            work.barriers,
        ];
        for place in line.source.iter().filter(|it| it.file == file).unique() {
            let sums = marks.entry(place.line).or_default();
            *sums = std::array::from_fn(|index| sums[index] + more[index]);
        }
    }
    let is_shown = |line: u32| {
        marks
            .range(line.saturating_sub(CONTEXT)..=line + CONTEXT)
            .next()
            .is_some()
    };
    let total = kernel.counted.all.global().bytes.max(1);
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    html! {
        table.source {
            tr { @for name in ["read", "written", "SLM", "dpas", "barriers", "", ""] { th { (name) } } }
            @for (number, code) in lines.filter(|it| is_shown(it.0)) {
                @let sums = marks.get(&number).copied().unwrap_or_default();
                tr.gap[!is_shown(number - 1)] style={ "--heat:" (100 * (sums[0] + sums[1]) / total) "%" } {
                    @for (index, sum) in sums.into_iter().enumerate() {
                        td { @if sum > 0 { (if index < 3 { size(kernel.mean(sum)) } else { kernel.count(sum) }) } }
                    }
                    td.faint { (number) }
                    td.code { (code) }
                }
            }
        }
    }
}
