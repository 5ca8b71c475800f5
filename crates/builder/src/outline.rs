//! Reads the signatures of described kernels from their sources, for a build with no toolchain.
//!
//! The system's C++ compiler expands the macros, with an empty file for each header that is not the
//! author's. That is enough for documentation, and is never used for a launch.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use tch_xpu_abi::signature::Signature;

use crate::env::Env;
use crate::error::{OnFile, Result};
use crate::files;
use crate::kernels::Kernels;

const MACROS: [&str; 2] = ["TCH_XPU_KERNEL", "TCH_XPU_TEMPLATE"];

enum Token<'a> {
    Word(&'a str),
    /// Adjacent string literals, joined.
    Text(String),
    Other,
}

/// The signatures, and the files that they were read from. The empty headers go into `stubs`.
pub(crate) fn read(
    kernels: &Kernels,
    env: &Env,
    stubs: &Path,
) -> Result<(Vec<Signature>, BTreeSet<PathBuf>)> {
    let flagged = kernels.flags.iter().filter_map(|it| it.strip_prefix("-I"));
    let dirs = kernels.includes.iter().cloned().chain(flagged.map_into());
    let dirs = Vec::from_iter(dirs.map(|dir| env.cwd.join(dir)));
    let find = |name| env.find_program(name, env.paths("PATH"));
    let compiler = ["c++", "g++", "clang++"].into_iter().find_map(find);
    let (mut all, mut read) = (Vec::new(), BTreeSet::new());
    for source in kernels.files.iter().map(|file| env.cwd.join(file)) {
        stub_headers(&source, &dirs, stubs, &mut read)?;
        let text = match &compiler {
            Some(compiler) => {
                let mut command = env.command(compiler);
                command.args(["-E", "-P", "-std=c++2a", "-nostdinc", "-xc++"]);
                for dir in dirs.iter().map(PathBuf::as_path).chain([stubs]) {
                    command.arg("-I").arg(dir);
                }
                for (name, value) in &kernels.defines {
                    command.arg(format!("-D{name}={}", value.as_deref().unwrap_or("1")));
                }
                let is_macro = |flag: &&String| flag.starts_with("-D") && flag.len() > 2;
                command.args(kernels.flags.iter().filter(is_macro));
                // An `#error` for want of SYCL's macros fails it, but does not end its output.
                command.arg(&source).output().on("run", compiler)?.stdout
            }
            None => fs::read(&source).on("read", &source)?,
        };
        all.extend(signatures(&String::from_utf8_lossy(&text)));
    }
    Ok((all, read))
}

/// Follows the `#include` lines of `file`, and makes an empty file for each that leads nowhere.
fn stub_headers(
    file: &Path,
    dirs: &[PathBuf],
    stubs: &Path,
    read: &mut BTreeSet<PathBuf>,
) -> Result<()> {
    if !read.insert(file.canonicalize().on("read", file)?) {
        return Ok(());
    }
    let text = fs::read(file).on("read", file)?;
    for line in String::from_utf8_lossy(&text).lines() {
        let Some((name, is_quoted)) = included(line) else {
            continue;
        };
        let beside = file.parent().filter(|_| is_quoted).into_iter();
        let mut places = beside.chain(dirs.iter().map(PathBuf::as_path));
        let is_plain = |part| matches!(part, Component::Normal(_));
        if let Some(dir) = places.find(|dir| dir.join(name).is_file()) {
            stub_headers(&dir.join(name), dirs, stubs, read)?;
        } else if Path::new(name).components().all(is_plain) {
            files::replace(&stubs.join(name), b"")?;
        }
    }
    Ok(())
}

/// The header that a line includes, and whether its name is in quotes.
fn included(line: &str) -> Option<(&str, bool)> {
    let directive = line
        .trim_start_matches('\u{feff}')
        .trim()
        .strip_prefix('#')?;
    let rest = directive.trim().strip_prefix("include")?.trim();
    let (name, _) = rest.strip_prefix(['"', '<'])?.split_once(['"', '>'])?;
    (!name.is_empty()).then_some((name, rest.starts_with('"')))
}

/// Those whose name and text stand in the macro's call as they are.
fn signatures(source: &str) -> Vec<Signature> {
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
