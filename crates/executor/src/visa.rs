//! Inline assembly in vISA, the virtual instructions of Intel's GPUs. A compiler for x86-64 refuses
//! it, so the kernel pass gets copies of the files that have any, with a call in its place.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem;

/// Each text begins so in the object, if a kernel uses it.
const MARK: (&str, &[u8]) = (r#""\1vISA\2" "#, b"\x01vISA\x02");

/// What `runtime/visa` runs. Those of the second line have no operands.
const INSTRUCTIONS: [&str; 2] = [
    "add and asr bfn cmp dpas fcvt lsc_load lsc_load_block2d lsc_store lsc_store_block2d mad max \
     min mov mul not or shl shr xor",
    "barrier fence_global fence_local fence_sw lsc_fence sbarrier",
];

/// The source with each such statement replaced, line for line. `None` if it has none.
pub fn rewrite(source: &[u8]) -> Option<Vec<u8>> {
    memmem::find(source, b"asm")?;
    let (mut edits, mut at) = (Vec::new(), 0);
    while let Some(token) = next_token(source, &mut at) {
        if matches!(&source[token.clone()], b"asm" | b"__asm" | b"__asm__") {
            edits.extend(statement(source, token).unwrap_or_default());
        }
    }
    edits.first()?;
    let (mut edited, mut done) = (Vec::new(), 0);
    for (place, new) in edits {
        edited.extend([source.get(done..place.start)?, new.as_bytes()].concat());
        done = place.end;
    }
    Some([&edited, &source[done..]].concat())
}

/// The edits of the statement that begins with `keyword`, if it is in vISA.
fn statement(source: &[u8], keyword: Range<usize>) -> Option<Vec<(Range<usize>, String)>> {
    let mut at = keyword.end;
    let mut edits = vec![(keyword, "::tch_xpu::executor::visa".to_owned())];
    // With no text it only stops the optimizer. No register of x86-64 holds a long vector.
    let mut in_memory = Vec::new();
    let (mut depth, mut section, mut is_visa, mut text) = (0, 0, false, Vec::new());
    loop {
        let place = next_token(source, &mut at)?;
        let token = &source[place.clone()];
        depth += i32::from(token == b"(") - i32::from(token == b")");
        let new = match (depth, token) {
            (0, b")") => break,
            (0, b"volatile" | b"__volatile" | b"__volatile__" | b"inline") => String::new(),
            (0, _) => return None,
            (1, b"(") => format!("({}", MARK.0),
            (1, b":") => {
                section += 1;
                String::new()
            }
            (1, [b'"', inner @ .., b'"']) if section == 0 => {
                text.extend(inner);
                continue;
            }
            (1, [b'"', constraint @ .., b'"']) if section < 3 => {
                is_visa |= memmem::find(constraint, b"rw").is_some();
                if matches!(constraint, b"r" | b"=r" | b"+r") {
                    in_memory.push((place.end - 1..place.end - 1, "m".to_owned()));
                }
                let role = match constraint {
                    [b'=', ..] => "out",
                    [b'+', ..] => "in_out",
                    b"P" | b"i" | b"n" => "constant",
                    _ if constraint.ends_with(b".u") => "uniform",
                    _ => "in",
                };
                format!(", ::tch_xpu::executor::in_register<::tch_xpu::executor::Register::{role}>")
            }
            (1, b"," | [b'"', ..]) if section > 0 => String::new(),
            _ => continue,
        };
        edits.push((place, new));
    }
    if text.is_empty() && !is_visa {
        return Some(in_memory);
    }
    let text = String::from_utf8_lossy(&text).replace("\\n", "\n");
    let is_bare = |line| {
        INSTRUCTIONS[1]
            .split(' ')
            .any(|name| name == mnemonic(line))
    };
    (is_visa || text.contains("(M1") || text.lines().any(is_bare)).then_some(edits)
}

/// A word, a literal or a punctuation mark. Macros' bodies count as code.
fn next_token(source: &[u8], at: &mut usize) -> Option<Range<usize>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    loop {
        let (start, rest) = (*at, source.get(*at..)?);
        let after = |end: &[u8]| memmem::find(&rest[2..], end).map(|at| at + 2 + end.len());
        let (length, is_token) = match rest {
            [] => return None,
            [b'/', b'/', ..] => (after(b"\n")?, false),
            [b'/', b'*', ..] => (after(b"*/")?, false),
            [quote @ (b'"' | b'\''), ..] => {
                let mut end = 1;
                while ![*quote, b'\n'].contains(rest.get(end)?) {
                    end += 1 + usize::from(rest[end] == b'\\');
                }
                (end + 1, true)
            }
            [first, ..] if is_word(first) => {
                // 1'000 is one number.
                let goes_on = |it: &&u8| is_word(it) || **it == b'\'' && first.is_ascii_digit();
                (rest.iter().take_while(goes_on).count(), true)
            }
            [first, ..] => (1, !first.is_ascii_whitespace() && *first != b'\\'),
        };
        *at += length;
        if is_token {
            return Some(start..*at);
        }
    }
}

/// Empty for a line that is no instruction.
fn mnemonic(line: &str) -> &str {
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '}');
    let predicated = line.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let line = predicated.map_or(line, |(_, rest)| rest.trim_start());
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    line.split(|c| !is_word(c)).next().unwrap_or_default()
}

/// The lines of an object's assembly whose instruction the executor lacks.
pub(crate) fn refused(object: &[u8]) -> BTreeSet<String> {
    let texts = memmem::find_iter(object, MARK.1).filter_map(|at| {
        let text = object[at + MARK.1.len()..]
            .split(|&byte| byte == 0)
            .next()?;
        str::from_utf8(text).ok()
    });
    let is_known = |line: &str| {
        let mut known = INSTRUCTIONS.iter().flat_map(|list| list.split(' '));
        mnemonic(line).is_empty() || known.any(|name| name == mnemonic(line))
    };
    let lines = texts.flat_map(str::lines).filter(|line| !is_known(line));
    lines.map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    fn rewritten(text: &str) -> Option<String> {
        let new = String::from_utf8(super::rewrite(text.as_bytes())?).unwrap();
        Some(new.replace("::tch_xpu::executor::", ""))
    }

    #[test]
    fn only_visa_is_replaced() {
        for other in [
            r#"asm volatile("mfence" ::: "memory"); asm("add.s32 %0, %1;" : "=r"(a) : "r"(b));"#,
            r#"/* asm("barrier") */ f("asm(\"barrier\")", '"', 1'000); // asm("barrier")"#,
            r#"void f() asm("name"); int wasm("barrier");"#,
        ] {
            assert_eq!(rewritten(other), None, "{other}");
        }
    }

    #[test]
    fn the_operands_of_an_empty_statement_may_be_in_memory() {
        let new = rewritten(r#"asm("" : "+r"(a) : "r"(b), "i"(1));"#);
        assert_eq!(new.unwrap(), r#"asm("" : "+rm"(a) : "rm"(b), "i"(1));"#);
    }

    #[test]
    fn a_statement_keeps_its_lines_and_its_macros() {
        let old = "#define A(T) \\\r\n __asm__ volatile (\"mov.\" #T \\\r\n :: \"rw.u\"(f(a, \"x\")),\
                   \"P\"(b ? 1 : 2) : \"memory\", \"cc\"); asm(\"fence_sw\\n\");";
        let new = "#define A(T) \\\r\n visa  (\"\\1vISA\\2\" \"mov.\" #T \\\r\n  , \
                   in_register<Register::uniform>(f(a, \"x\")), in_register<Register::constant>\
                   (b ? 1 : 2)   ); visa(\"\\1vISA\\2\" \"fence_sw\\n\");";
        assert_eq!(rewritten(old).as_deref(), Some(new));
    }
}
