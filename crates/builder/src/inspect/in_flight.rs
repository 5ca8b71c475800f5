//! Follows the loads in a kernel's assembly, from the message that asks to the wait for its answer.
//!
//! A message takes a token, as in `{$3}`. Its answer is awaited by an instruction with `{$3.dst}`, by
//! `sync.allwr`, and by the next that takes the token.

use std::collections::HashMap;

/// A label or an instruction.
pub(super) struct Instruction<'a> {
    pub line: &'a str,
    /// From its opcode on.
    pub words: Vec<&'a str>,
}

/// The bytes that each token stands for.
type Tokens = [u64; 32];

fn token(text: &str) -> Option<usize> {
    let number = text.trim().strip_prefix('$')?.parse().ok();
    number.filter(|number| *number < 32)
}

fn number(text: &str) -> Option<u64> {
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<u16>().ok().map(u64::from)
}

impl Instruction<'_> {
    /// What it loads from global memory. Its comment tells, as in `rd:4; load.ugm.d32x64t.a64`.
    fn loaded_bytes(&self) -> Option<u64> {
        let (registers, message) = self.line.split_once(", rd:")?.1.split_once("; ")?;
        let registers = number(registers).filter(|count| *count > 0)?;
        // These are spills, and the kernel's arguments.
        if message.contains(".ss[") || message.contains(".bti[255]") {
            return None;
        }
        if message.starts_with("load_block2d.ugm.") {
            // The field has five bits, so that 31 stands for 32.
            return Some(64 * (registers + u64::from(registers == 31)));
        }
        let shape = message.strip_prefix("load.ugm.d")?.split('.').next()?;
        let depth = shape.split_once('x').map_or(Some(1), |it| number(it.1))?;
        let lanes = number(self.words.get(1)?.strip_prefix('(')?)?;
        Some(lanes * depth * number(shape)? / 8)
    }

    fn apply(&self, tokens: &mut Tokens) {
        if let ["sync.allwr", list @ ..] = &self.words[..] {
            match list {
                ["null"] => tokens.fill(0),
                _ => (list.iter().flat_map(|it| it.split(['(', ',', ')'])))
                    .filter_map(token)
                    .for_each(|index| tokens[index] = 0),
            }
        }
        let code = self.line.split("//").next().unwrap_or_default();
        for option in code
            .split_once('{')
            .into_iter()
            .flat_map(|it| it.1.split([',', '}']))
        {
            if let Some(index) = option.strip_suffix(".dst").and_then(token) {
                tokens[index] = 0;
            } else if let Some(index) = token(option) {
                tokens[index] = self.loaded_bytes().unwrap_or(0);
            }
        }
    }
}

/// The most bytes in flight on the best path through `code`, run `turns` times.
pub(super) fn most(code: &[Instruction], turns: usize) -> u64 {
    let sum = |tokens: &Tokens| tokens.iter().sum::<u64>();
    let fuller = |a: Option<Tokens>, b: Option<Tokens>| a.into_iter().chain(b).max_by_key(sum);
    // `None` where nothing leads to the next instruction.
    let (mut now, mut most) = (Some(Tokens::default()), 0);
    let mut at_labels = HashMap::new();
    for it in (0..turns).flat_map(|_| code) {
        if let Some(label) = it.words[0].strip_suffix(':') {
            now = fuller(now, at_labels.remove(label));
            continue;
        }
        let Some(tokens) = &mut now else { continue };
        it.apply(tokens);
        most = most.max(sum(tokens));
        if let ["jmpi", .., label] = it.words[..] {
            let merged = fuller(now, at_labels.remove(label));
            at_labels.extend(merged.map(|tokens| (label, tokens)));
            // A predicate names a flag register.
            let is_taken = !it
                .line
                .split("jmpi")
                .next()
                .unwrap_or_default()
                .contains('f');
            now = now.filter(|_| !is_taken);
        }
    }
    most
}
