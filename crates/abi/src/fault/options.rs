//! The options of checked mode, and their text.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex, PoisonError};

use itertools::Itertools;
use strum::VariantNames;

use super::{Fault, FaultKind, RawChoice, RawOptions, SourceLine};

const MOST_FILE_BYTES: u64 = 1 << 20;

/// Lets the faults pass that agree with all of its parts. Its text is `[KERNEL/][KIND][@PLACE]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// A word of the kernel's name.
    pub kernel: Option<String>,
    /// The kind.
    pub kind: Option<FaultKind>,
    /// The tensor.
    pub argument: Option<String>,
    /// How the path ends, and the line, of the access or of a call that led to it.
    pub line: Option<(String, u32)>,
}

impl Rule {
    fn is_for(&self, kernel: &str) -> bool {
        let mut words = kernel.split(|c: char| !c.is_alphanumeric() && c != '_');
        self.kernel
            .as_ref()
            .is_none_or(|name| words.contains(&&**name))
    }

    pub(super) fn allows(&self, fault: &Fault) -> bool {
        let is_at = |(file, line): &(String, u32), at: &SourceLine| {
            let before = at.file.strip_suffix(file.trim_start_matches("./"));
            at.line == *line && before.is_some_and(|it| it.is_empty() || it.ends_with(['/', ' ']))
        };
        let mut lines = fault.lines.iter().chain(&fault.other_lines);
        self.is_for(&fault.kernel)
            && self.kind.is_none_or(|kind| kind == fault.kind)
            && (self.argument.is_none() || (self.argument == fault.argument && !fault.is_guess))
            && (self.line.as_ref()).is_none_or(|place| lines.any(|at| is_at(place, at)))
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (head, place) = text
            .split_once('@')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let (kernel, kind) = head
            .split_once('/')
            .map_or((None, head), |(a, b)| (Some(a), b));
        let is_name =
            |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_');
        let line = place.and_then(|it| it.rsplit_once(':'));
        let line =
            line.and_then(|(file, line)| Some((file.replace('\\', "/"), line.parse().ok()?)));
        if !kernel.is_none_or(is_name) || !(line.is_some() || place.is_none_or(is_name)) {
            return Err(format!(
                "wanted [KERNEL/][KIND][@ARGUMENT] or [KERNEL/][KIND][@FILE:LINE], found `{text}`"
            ));
        }
        let unknown = |_| {
            format!(
                "wanted an option of checked mode ({}, poison, shuffle, seed=N, sample=N, \
                 file=PATH), found `{kind}`",
                FaultKind::VARIANTS.join(", ")
            )
        };
        let kind = (!kind.is_empty() || place.is_none()).then(|| kind.replace('_', "-").parse());
        Ok(Self {
            kernel: kernel.map(str::to_owned),
            kind: kind.transpose().map_err(unknown)?,
            argument: place.filter(|_| line.is_none()).map(str::to_owned),
            line,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernel
            .iter()
            .try_for_each(|name| write!(f, "{name}/"))?;
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}"))?;
        self.argument
            .iter()
            .try_for_each(|name| write!(f, "@{name}"))?;
        (self.line.iter()).try_for_each(|(file, line)| write!(f, "@{file}:{line}"))
    }
}

/// What checked mode lets pass, and which groups it runs in what order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    rules: &'static [Rule],
    /// Whether 2-D loads give NaN past their surface.
    pub poison: bool,
    /// Unless 0, it shuffles the groups and their work-items.
    pub seed: u64,
    /// Unless 0, about so many groups of each kernel run.
    pub sample: u64,
}

impl Options {
    /// With these rules too. Each distinct set is kept for good, so that options can be copied.
    #[must_use]
    pub fn allowing(self, rules: impl IntoIterator<Item = Rule>) -> Self {
        static SETS: Mutex<BTreeSet<&[Rule]>> = Mutex::new(BTreeSet::new());
        let all = Vec::from_iter(self.rules.iter().cloned().chain(rules).sorted().dedup());
        let mut sets = SETS.lock().unwrap_or_else(PoisonError::into_inner);
        let rules = sets.get(&*all).copied().unwrap_or_else(|| all.leak());
        sets.insert(rules);
        Self { rules, ..self }
    }

    /// With a list of options, which has commas, spaces or line breaks between them.
    pub fn with_list(self, list: &str) -> Result<Self, String> {
        self.with_lines(list, None)
    }

    fn with_lines(mut self, text: &str, file: Option<&str>) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.split('\n').flat_map(|it| it.trim_end().split('\r'))) {
            let place = file
                .map(|path| format!("{path}:{number}: "))
                .unwrap_or_default();
            let entries = line.split('#').next().unwrap_or_default().split(',');
            for entry in entries.flat_map(words) {
                let added = self.add(&entry, &mut rules, file.is_some());
                added.map_err(|why| format!("{place}{why}"))?;
            }
        }
        Ok(self.allowing(rules))
    }

    fn add(&mut self, entry: &str, rules: &mut Vec<Rule>, in_file: bool) -> Result<(), String> {
        static RANDOM: LazyLock<u64> =
            LazyLock::new(|| RandomState::new().hash_one(0) % 1_000_000 + 1);
        let (key, value) = entry.split_once('=').unwrap_or((entry, ""));
        let number = || {
            (value.parse())
                .map_err(|_| format!("wanted a whole number after `{key}=`, found `{value}`"))
        };
        match &*key.to_lowercase() {
            "poison" if key == entry => self.poison = true,
            "shuffle" if key == entry => self.seed = *RANDOM,
            "seed" => self.seed = number()?,
            "sample" => self.sample = number()?,
            "file" if in_file => return Err("a file of options cannot name another".into()),
            "file" => *self = self.with_lines(&read(value)?, Some(value))?,
            _ => rules.push(entry.parse()?),
        }
        Ok(())
    }

    /// Its rules.
    pub fn rules(&self) -> &'static [Rule] {
        self.rules
    }

    /// Whether it lets all faults of this kind pass in a tensor, whatever their line.
    pub fn allows(&self, kernel: &str, kind: FaultKind, argument: &str) -> bool {
        let mut rules = self
            .rules
            .iter()
            .filter(|it| it.is_for(kernel) && it.line.is_none());
        rules.any(|it| {
            it.kind.is_none_or(|it| it == kind)
                && it.argument.as_deref().is_none_or(|it| it == argument)
        })
    }

    /// What the executor is told for a kernel of this name.
    pub fn raw(&self, kernel: &str) -> (RawOptions, RawChoice) {
        // A kernel with no name yet may be any.
        let own = self
            .rules
            .iter()
            .filter(|it| kernel.is_empty() || it.is_for(kernel));
        let is_wide = |it: &&Rule| it.is_for(kernel) && it.argument.is_none() && it.line.is_none();
        let bits = |all, it: &Rule| all | it.kind.map_or(u32::MAX, |kind| 1 << kind as u32);
        let options = RawOptions {
            allowed: own.clone().filter(is_wide).fold(0, bits),
            poison: self.poison.into(),
        };
        let choice = RawChoice {
            seed: self.seed,
            sample: self.sample,
            tolerated: own.fold(0, bits).into(),
        };
        (options, choice)
    }
}

/// A list that gives the same options.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let poison = if self.poison { " poison" } else { "" };
        write!(f, "seed={} sample={}{poison}", self.seed, self.sample)?;
        self.rules.iter().try_for_each(|rule| write!(f, ",{rule}"))
    }
}

/// The options between two commas. Spaces part them, except around a sign and in a path.
fn words(text: &str) -> Vec<String> {
    const SIGNS: [char; 4] = ['=', '@', '/', ':'];
    let (mut all, mut rest) = (Vec::<String>::new(), text.trim());
    while let Some(word) = rest.split_whitespace().next() {
        let is_in_path = |last: &str| {
            rest.contains(':') && last.contains('@') && !last.contains(':') && !rest.contains('@')
        };
        match all.last_mut() {
            Some(last) if last.to_lowercase().starts_with("file=") => {
                *last += if last.ends_with('=') { "" } else { " " };
                *last += rest;
                break;
            }
            Some(last) if last.contains('@') && word.starts_with('@') => all.push(word.to_owned()),
            Some(last) if last.ends_with(SIGNS) || word.starts_with(SIGNS) => *last += word,
            Some(last) if is_in_path(last) => *last = format!("{last} {word}"),
            _ => all.push(word.to_owned()),
        }
        rest = rest[word.len()..].trim_start();
    }
    all
}

fn read(path: &str) -> Result<String, String> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_string(&mut text));
    match read
        .map_err(|why| format!("cannot read the options of checked mode in `{path}`: {why}"))?
    {
        count if count as u64 > MOST_FILE_BYTES => {
            Err(format!("`{path}` has more than 1 MiB of options"))
        }
        _ => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Result<Options, String> {
        Options::default().with_list(text)
    }

    #[test]
    fn a_list_means_the_same_however_it_is_typed() {
        let clean = "seed=3 sample=8 poison,@my k.cpp:7,read-outside,f/unwritten@y";
        for typed in [
            clean,
            "f / Unwritten @ y, POISON Seed = 3\r\nsample=8 # why\r\nread_outside,,@my k.cpp : 7",
            "read-outside read-outside\rf/unwritten@y\t poison\n\n@my k.cpp:7\nseed=3,sample=8",
        ] {
            assert_eq!(list(typed).unwrap().to_string(), clean, "{typed}");
        }
    }

    #[test]
    fn a_file_is_read_and_its_mistakes_have_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("allowed faults é.txt");
        let of = |text: &[u8]| {
            std::fs::write(&path, text).unwrap();
            list(&format!("poison file={}, seed=2", path.display()))
        };
        assert_eq!(of(b"\xef\xbb\xbfregion\r\n"), list("poison region seed=2"));
        for (text, words) in [
            (&b"region\r\nregoin"[..], "é.txt:2: wanted an option"),
            (b"seed=many", ":1: wanted a whole number"),
            (b"region@k.cpp", "[@FILE:LINE], found `region@k.cpp`"),
            (b"softmax/", "wanted an option"),
            (b"file=other", "cannot name another"),
            (b"\xff\xfer\0", "UTF-8"),
            (&[b' '; 2 << 20], "more than 1 MiB"),
        ] {
            let error = of(text).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
