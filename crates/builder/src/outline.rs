//! Reads the signatures of described kernels from a source's text, for a build with no compiler.
//!
//! It knows comments and literals, and nothing of the preprocessor. That is enough for
//! documentation, and is never used for a launch.

use itertools::Itertools;
use tch_xpu_abi::signature::Signature;

const MACROS: [&str; 2] = ["TCH_XPU_KERNEL", "TCH_XPU_TEMPLATE"];

enum Token<'a> {
    Word(&'a str),
    /// Adjacent string literals, joined.
    Text(String),
    Other,
}

/// Those whose name and text stand in the macro's call as they are.
pub(crate) fn signatures(source: &str) -> Vec<Signature> {
    let tokens = tokens(source);
    let described = tokens.windows(5).filter_map(|call| match call {
        [
            Token::Word(head),
            _,
            Token::Word(name),
            _,
            Token::Text(text),
        ] => MACROS.contains(head).then(|| format!("{name}{text}")),
        _ => None,
    });
    described.filter_map(|text| text.parse().ok()).collect()
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (token, after) = if rest.starts_with("//") {
            (None, split(rest, "\n").1)
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (None, split(comment, "*/").1)
        } else if let Some(raw) = rest.strip_prefix("R\"") {
            let (delimiter, raw) = split(raw, "(");
            let (text, after) = split(raw, &format!("){delimiter}\""));
            (Some(Token::Text(text.to_owned())), after)
        } else if first == '"' || first == '\'' {
            let (text, after) = quoted(&rest[1..], first);
            (Some(Token::Text(text)), after)
        } else if in_word(first) {
            // A number may have apostrophes between its digits.
            let ends = |c: char| !(in_word(c) || (c == '\'' && first.is_ascii_digit()));
            let (word, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
            (Some(Token::Word(word)), after)
        } else {
            let token = (!first.is_whitespace()).then_some(Token::Other);
            (token, &rest[first.len_utf8()..])
        };
        tokens.extend(token);
        rest = after;
    }
    let joined = tokens.into_iter().coalesce(|a, b| match (a, b) {
        (Token::Text(a), Token::Text(b)) => Ok(Token::Text(a + &b)),
        others => Err(others),
    });
    joined.collect()
}

fn split<'a>(text: &'a str, end: &str) -> (&'a str, &'a str) {
    text.split_once(end).unwrap_or((text, ""))
}

/// A literal's text and what follows it. Escapes are left out: a signature has none but white space.
fn quoted(rest: &str, quote: char) -> (String, &str) {
    let (mut text, mut chars) = (String::new(), rest.chars());
    while let Some(next) = chars.next().filter(|&c| c != quote && c != '\n') {
        if next != '\\' {
            text.push(next);
        } else if chars.next() == Some('\r') {
            chars.next();
        }
    }
    (text, chars.as_str())
}
