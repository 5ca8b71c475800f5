//! Counts the instructions in a kernel's assembly.

use std::collections::HashMap;

use serde::Serialize;

use super::in_flight::{self, Instruction};

/// A kernel's instructions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Code {
    /// How many there are.
    pub instructions: usize,
    /// How many are matrix products.
    pub dpas: usize,
    /// How many compute in double precision or convert to or from it. Some GPUs have none of these.
    pub fp64: usize,
    /// How many there are of each kind.
    pub mix: Mix,
    /// The most bytes of global memory that a thread has asked for, and not yet awaited.
    pub bytes_in_flight: u64,
    /// Its loops, in the order they start. An outer loop's counts include its inner loops', once.
    pub loops: Vec<Loop>,
    /// The listing, without its padding.
    #[serde(skip)]
    pub assembly: String,
}

/// The instructions from a label to the last branch back to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loop {
    /// The label in the listing.
    pub label: String,
    /// How many instructions there are.
    pub instructions: usize,
    /// How many are matrix products.
    pub dpas: usize,
    /// The most bytes that its loads of global memory have in flight. A prefetch adds nothing.
    pub bytes_in_flight: u64,
}

/// Instructions by their kind. With [`Code::dpas`], they add up to [`Code::instructions`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mix {
    /// Those of the vector engine that compute.
    pub arithmetic: usize,
    /// Those that copy or convert.
    pub moves: usize,
    /// Roots, exponentials, divisions and their kin.
    pub math: usize,
    /// Messages: for memory, fences and barriers.
    pub messages: usize,
    /// Branches and waits.
    pub control: usize,
}

impl Mix {
    fn count(&mut self, opcode: &str) {
        *match opcode.split('.').next().unwrap_or(opcode) {
            "dpas" | "dpasw" | "bdpas" => return,
            "mov" | "movi" | "fcvt" => &mut self.moves,
            "math" => &mut self.math,
            name if name.starts_with("send") => &mut self.messages,
            "jmpi" | "goto" | "join" | "if" | "else" | "endif" | "while" | "break" | "cont"
            | "brc" | "brd" | "call" | "calla" | "ret" | "halt" | "sync" | "nop" => {
                &mut self.control
            }
            _ => &mut self.arithmetic,
        } += 1;
    }
}

/// The words of an instruction from its opcode on: no predicate, options or comment.
fn words(line: &str) -> Vec<&str> {
    let line = line
        .split("//")
        .next()
        .unwrap_or(line)
        .split('{')
        .next()
        .unwrap_or(line)
        .trim();
    let predicate = line.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    predicate
        .map_or(line, |(_, rest)| rest)
        .split_whitespace()
        .collect()
}

fn label<'a>(words: &[&'a str]) -> Option<&'a str> {
    words.first()?.strip_suffix(':')
}

/// After a kernel come a hash, as moves to nowhere, and zeros.
fn is_padding(line: &str) -> bool {
    match words(line)[..] {
        [] | ["illegal" | "nop"] => true,
        ["mov", _, to, _] => to.starts_with("null"),
        ref other => label(other).is_some(),
    }
}

/// Compilers also copy 64-bit integers as doubles, which needs no double-precision unit.
fn is_fp64(words: &[&str]) -> bool {
    let is_double = |word: &&str| word.ends_with(":df");
    let copy = matches!(words, ["mov", _, to, from] if is_double(to) && is_double(from));
    words.iter().any(is_double) && !copy
}

impl Code {
    pub(super) fn parse(listing: &str) -> Self {
        let mut lines: Vec<_> = listing.lines().map(str::trim_end).collect();
        lines.truncate(
            lines
                .iter()
                .rposition(|line| !is_padding(line))
                .map_or(0, |last| last + 1),
        );
        let parts = lines.iter().map(|&line| Instruction {
            line,
            words: words(line),
        });
        let all = Vec::from_iter(parts.filter(|it| !it.words.is_empty()));
        let (mut instructions, mut dpas, mut fp64, mut mix) = (0, 0, 0, Mix::default());
        // The place and the counts at each label so far, and the loops by the count at their start.
        let mut labels = HashMap::new();
        let mut loops = std::collections::BTreeMap::new();
        for (place, Instruction { words, .. }) in all.iter().enumerate() {
            if let Some(label) = label(words) {
                labels.insert(label, (place, instructions, dpas));
                continue;
            }
            instructions += 1;
            dpas += usize::from(words[0].starts_with("dpas") || words[0].starts_with("bdpas"));
            fp64 += usize::from(is_fp64(words));
            mix.count(words[0]);
            let earlier = words.iter().filter_map(|word| labels.get_key_value(word));
            for (label, start) in earlier.filter(|_| !words[0].starts_with("call")) {
                let body = Loop {
                    label: (*label).to_owned(),
                    instructions: instructions - start.1,
                    dpas: dpas - start.2,
                    // The second turn meets what the first has left in flight.
                    bytes_in_flight: in_flight::most(&all[start.0..=place], 2),
                };
                loops.insert(start.1, body);
            }
        }
        Self {
            instructions,
            dpas,
            fp64,
            mix,
            bytes_in_flight: in_flight::most(&all, 1),
            loops: loops.into_values().collect(),
            assembly: lines.join("\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
L0:
(W)     mov (1|M0)      r1.3<1>:df   r2.0<0;1,0>:df   {Compacted}
(W&~f0.1) jmpi          L96
L32:
        mov (1|M0)      r1.1<1>:df   r3.0<0;1,0>:f
L48:
        dpas.8x8 (16|M0) r57:f  null:f  r49:hf  r21.0:hf  {$2}
(W&f0.0) jmpi           L48   // not a dpas
(f1.0)  goto.b (32|M0)  L96   L32
L96:
(W)     send.gtwy (1|M0) null  r127  null:0  0x0  0x02000010  {EOT} // end of thread
L112:
(W)     mov (16|M0)     null<1>:ud   0x3024782B:ud
        illegal
";

    fn in_flight(body: &str) -> u64 {
        let body = body.lines().map(|line| match line.trim().split_once(" <- ") {
            Some((token, message)) => {
                format!("send.ugm (16|M0) r1 r2 null:0 0x0 0x0 {{A@1,{token}}} // wr:1+0, {message}\n")
            }
            None => format!("{line}\n"),
        });
        let listing = format!("L0:\n{}(W&f0.0) jmpi L0\n", String::from_iter(body));
        Code::parse(&listing).loops[0].bytes_in_flight
    }

    #[test]
    fn loads_are_in_flight_until_their_token_is_awaited() {
        let [a, b] = ["$1", "$2"].map(|it| format!("{it} <- rd:2; load.ugm.d16u32.a64"));
        let [wait_a, wait_b] = [1, 2].map(|it| format!("mov (1|M0) r3 r1 {{${it}.dst}}"));
        for (body, bytes) in [
            (format!("{a}\n{b}\n{wait_a}\n{wait_b}"), 64),
            (format!("{a}\n{wait_a}\n{b}\n{wait_b}"), 32),
            (
                format!("{a}\nmov (1|M0) r2 r3 {{$1.src}}\n{b}\nsync.allwr ($1,$2)"),
                64,
            ),
            (format!("{a}\nsync.allwr null\n{b}\nsync.allwr ($2)"), 32),
            (format!("{a}\n{a}\n{wait_a}"), 32),
            // The next turn's load comes before this turn's wait.
            (format!("{a}\n{wait_b}\n{wait_a}\n{b}"), 64),
            // Only one of two branches is taken.
            (
                format!("(f0.0) jmpi L1\n{a}\n(W) jmpi L2\nL1:\n{b}\nL2:\nsync.allwr null"),
                32,
            ),
            ("$1 <- rd:8; load.ugm.d32x8.a64".into(), 512),
            ("$1 <- rd:31; load_block2d.ugm.d16v.a64".into(), 2048),
            ("$1 <- rd:0; load_block2d.ugm.d16.a64.ca.ca".into(), 0),
            ("$1 <- rd:1; load.slm.d32.a32".into(), 0),
            ("$1 <- rd:1; load.ugm.d32.a32.ss[a0.2]".into(), 0),
        ] {
            assert_eq!(in_flight(&body), bytes, "{body}");
        }
    }

    #[test]
    fn counts_instructions_and_nested_loops() {
        let code = Code::parse(LISTING);
        assert_eq!((code.instructions, code.dpas, code.fp64), (7, 1, 1));
        assert_eq!(
            (code.mix.moves, code.mix.control, code.mix.messages),
            (2, 3, 1)
        );
        let loops: Vec<_> = code
            .loops
            .iter()
            .map(|l| (&*l.label, l.instructions, l.dpas))
            .collect();
        assert_eq!(loops, [("L32", 4, 1), ("L48", 2, 1)]);
        assert!(code.assembly.ends_with("end of thread"));
    }
}
