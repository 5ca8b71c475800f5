//! DPC++'s property sets, and their text:
//!
//! ```text
//! [name of a set]
//! integer=1|42
//! bytes=2|IAAAAAAAAAgK
//! ```

use std::collections::BTreeMap;
use std::fmt;

use super::{SyclbinError, damaged};

/// Base64's digits, but LLVM takes the lowest bits first and pads nothing. No library does that.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The value of a property.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A number or a flag.
    Int(u32),
    /// How many bits count, and the bytes that hold them.
    Bits(u64, Vec<u8>),
}

impl Value {
    /// These bytes, whole.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::Bits(bytes.len() as u64 * 8, bytes.to_vec())
    }

    /// From the count of bits, in 8 bytes, and the data after it. `None` if some data is missing.
    pub fn of_counted(raw: &[u8]) -> Option<Self> {
        let (count, data) = raw.split_first_chunk()?;
        let count = u64::from_le_bytes(*count);
        (count.div_ceil(8) <= data.len() as u64).then(|| Self::Bits(count, data.to_vec()))
    }

    /// Its bytes; none if it is a number.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Int(_) => &[],
            Self::Bits(_, bytes) => bytes,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let digits = match text.split_once('|')? {
            ("1", number) => return number.parse().ok().map(Self::Int),
            ("2", digits) => digits.trim_end_matches('='),
            _ => return None,
        };
        let mut raw = Vec::new();
        for group in digits.as_bytes().chunks(4) {
            let bits = group.iter().rev().try_fold(0, |all, digit| {
                Some(all << 6 | DIGITS.iter().position(|known| known == digit)?)
            })?;
            raw.extend(&bits.to_le_bytes()[..group.len() * 6 / 8]);
        }
        Self::of_counted(&raw)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let raw = match self {
            Self::Int(number) => return write!(f, "1|{number}"),
            Self::Bits(count, bytes) => [&count.to_le_bytes(), &bytes[..]].concat(),
        };
        let digits = raw.chunks(3).flat_map(|group| {
            let bits = (group.iter().rev()).fold(0, |all, &byte| all << 8 | usize::from(byte));
            (0..=group.len()).map(move |index| char::from(DIGITS[bits >> (6 * index) & 63]))
        });
        write!(f, "2|{}", digits.collect::<String>())
    }
}

/// Named sets of named values. A name holds no line break, and that of a value no `=`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, BTreeMap<String, Value>>);

impl Properties {
    /// The value of a property.
    pub fn get(&self, set: &str, name: &str) -> Option<&Value> {
        self.0.get(set)?.get(name)
    }

    /// The value of a property, if it is a number.
    pub fn int(&self, set: &str, name: &str) -> Option<u32> {
        match self.get(set, name)? {
            Value::Int(number) => Some(*number),
            Value::Bits(..) => None,
        }
    }

    /// The properties of a set, sorted by name.
    pub fn entries(&self, set: &str) -> impl Iterator<Item = (&String, &Value)> + use<'_> {
        self.0.get(set).into_iter().flatten()
    }

    /// Adds or replaces a property.
    pub fn set(&mut self, set: &str, name: &str, value: Value) {
        let set = self.0.entry(set.to_owned()).or_default();
        set.insert(name.to_owned(), value);
    }

    /// Takes a property out.
    pub fn remove(&mut self, set: &str, name: &str) -> Option<Value> {
        let values = self.0.get_mut(set)?;
        let value = values.remove(name);
        if values.is_empty() {
            self.0.remove(set);
        }
        value
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self, SyclbinError> {
        let unreadable = || damaged("its metadata cannot be read");
        let text = str::from_utf8(text).map_err(|_| unreadable())?;
        let (mut all, mut set) = (BTreeMap::<_, BTreeMap<_, _>>::new(), None);
        for line in text.lines().filter(|line| !line.is_empty()) {
            if let Some(name) = line.strip_prefix('[') {
                let name = name.strip_suffix(']').ok_or_else(unreadable)?;
                set = Some(all.entry(name.to_owned()).or_default());
                continue;
            }
            let (name, value) = line.split_once('=').ok_or_else(unreadable)?;
            let value = Value::parse(value).ok_or_else(unreadable)?;
            (set.as_mut().ok_or_else(unreadable)?).insert(name.to_owned(), value);
        }
        all.retain(|_, values| !values.is_empty());
        Ok(Self(all))
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (set, values) in &self.0 {
            writeln!(f, "[{set}]")?;
            for (name, value) in values {
                writeln!(f, "{name}={value}")?;
            }
        }
        Ok(())
    }
}
