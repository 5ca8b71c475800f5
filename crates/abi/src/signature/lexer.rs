//! Splits a signature into tokens.

use super::SignatureError;

/// Longer symbols stand before their prefixes.
const SYMBOLS: [&str; 26] = [
    "..", "->", "==", "!=", "<=", ">=", "&&", "||", "(", ")", "[", "]", "<", ">", ",", ":", "=",
    "+", "-", "*", "/", "%", "{", "}", "|", "&",
];

/// A word, a number or a symbol. The token that ends the text is empty.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl Token<'_> {
    pub fn is_word(self) -> bool {
        self.text
            .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }

    pub fn is_number(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>, SignatureError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = text.len() - rest.len();
        let word = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let length = match word.unwrap_or(rest.len()) {
            0 => SYMBOLS
                .iter()
                .find(|symbol| rest.starts_with(**symbol))
                .map(|s| s.len()),
            _ if first.is_ascii_digit() => Some(number_length(rest)),
            length => Some(length),
        };
        let length = length.ok_or_else(|| {
            SignatureError::new(text, offset, format!("unexpected character {first:?}"))
        })?;
        tokens.push(Token {
            text: &rest[..length],
            offset,
        });
        rest = rest[length..].trim_start();
    }
    tokens.push(Token {
        text: "",
        offset: text.len(),
    });
    Ok(tokens)
}

/// A number may have a fraction and a signed exponent.
fn number_length(text: &str) -> usize {
    let continues = |&(at, c): &(usize, char)| match c {
        '+' | '-' => text[..at].ends_with(['e', 'E']),
        _ => c.is_ascii_alphanumeric() || c == '_' || c == '.',
    };
    text.char_indices().take_while(continues).count()
}
