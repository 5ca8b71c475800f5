//! What to try, in plain words. `docs/kernels/profile.md` has the thresholds.

use tch_xpu_abi::gpu::Limits;

use super::Kernel;
use super::counts::Line;
use super::figures::{place, share, size};

/// From so many operations of `dpas` for each byte asked for, a kernel is taken to be limited by them.
const COMPUTING: f64 = 16.0;
const LEAST_IN_FLIGHT: u64 = 1024;

pub fn of(kernel: &Kernel, gpu: &Limits) -> Vec<String> {
    let all = &kernel.counted.all;
    let computes = all.intensity(all.global().bytes) >= COMPUTING;
    let mut advice = on_machine_code(kernel, computes);
    advice.extend(on_threads(kernel, gpu));
    for line in &kernel.counted.lines {
        let found = on_line(kernel, line, computes).into_iter();
        advice.extend(found.map(|text| format!("At {}, {text}", place(&line.source))));
    }
    advice
}

fn on_machine_code(kernel: &Kernel, computes: bool) -> Vec<String> {
    let (Some(it), mut advice) = (&kernel.machine_code, Vec::new()) else {
        return Vec::new();
    };
    if it.spill_bytes > 0 && !it.stack_calls {
        advice.push(format!(
            "Each thread spills {} to memory. Keep less data live.",
            size(it.spill_bytes)
        ));
    }
    if it.registers > 128 && !computes {
        advice.push(format!(
            "It takes {} registers, so fewer threads can wait for memory at once. Try 128.",
            it.registers
        ));
    }
    let loops = it.code.iter().flat_map(|code| &code.loops);
    let most = loops.map(|it| it.bytes_in_flight).max().unwrap_or(0);
    let counted = &kernel.counted;
    let streams =
        counted.all.read.bytes >= 4 * LEAST_IN_FLIGHT * (counted.threads - counted.idle_threads);
    if (1..LEAST_IN_FLIGHT).contains(&most) && streams && !computes {
        advice.push(format!(
            "No loop has more than {} of loads in flight. Start all the loads of a turn before the first use, and move tail tests out of the loop.",
            size(most)
        ));
    }
    advice
}

fn on_threads(kernel: &Kernel, gpu: &Limits) -> Option<String> {
    let (counted, slots) = (&kernel.counted, &kernel.modelled);
    let idle = counted.idle_threads as f64 / counted.threads.max(1) as f64;
    let filled = format!(
        "Only {} of the {}'s thread slots have work (modelled)",
        share(slots.share_with_work),
        gpu.name
    );
    Some(if idle >= 0.25 {
        format!(
            "{} of its threads have no work. Use smaller groups or tiles for this shape.",
            share(idle)
        )
    } else if slots.share_with_work >= 0.5 {
        return None;
    } else if slots.limited_by_slm && slots.waves > 1.0 {
        format!(
            "{filled}, since a core has SLM for {} group(s). Use less, or larger groups.",
            slots.groups_in_a_core
        )
    } else if counted.all.global().bytes >= counted.launches << 20 {
        format!("{filled}. Share the work among more threads, for example by splitting its sums.")
    } else {
        return None;
    })
}

/// Only a line with a tenth of the kernel's traffic of its kind is worth a word.
fn on_line(kernel: &Kernel, line: &Line, computes: bool) -> Vec<String> {
    let (all, mut advice) = (&kernel.counted.all, Vec::new());
    let in_slm: u64 = all.kinds().filter(|it| it.2).map(|it| it.1.lines).sum();
    for (kind, it, is_slm) in line.work.kinds() {
        let [lines, fewest, bytes] =
            [it.lines, it.fewest_lines, it.bytes].map(|n| it.for_each_access(n));
        if 10 * it.lines < if is_slm { in_slm } else { all.global().lines } {
            continue;
        }
        if is_slm && lines >= 2.0 * fewest {
            advice.push(format!(
                "each {kind} takes {lines:.1} turns of the banks where {fewest:.1} would do (modelled). Pad the rows, so that lanes lie an odd number of words apart."
            ));
        } else if !is_slm && lines > 2.0 * fewest {
            advice.push(format!(
                "each {kind} touches {lines:.1} cache lines, though {fewest:.1} would hold its bytes. Have neighbouring lanes use neighbouring addresses."
            ));
        } else if !is_slm && bytes < 32.0 && it.accesses >= 16 * kernel.counted.threads {
            advice.push(format!(
                "each {kind} moves only {bytes:.0} bytes. Move whole blocks or vectors."
            ));
        }
    }
    // A small operand stays in the cache.
    let it = line.work.read;
    let is_large = 3 * it.distinct_bytes >= all.read.distinct_bytes
        && kernel.mean(it.distinct_bytes) >= 16 << 10;
    if !computes && it.repeats() >= 1.5 && is_large {
        advice.push(format!(
            "each byte is read {:.1} times. Have one thread do all the work that needs it, or share it through SLM.",
            it.repeats()
        ));
    }
    advice
}
