//! Where the fields of a struct lie: by a signature, and by the C++ compiler.
//!
//! Manifests and prototypes spell a struct as `{+n:i32+sizes:[2]i64+inner:{+x:f32*}}=32`. A field
//! lies at its natural offset, unless its name has one, as in `+n@4:i32`. A size may follow a `}`.

use crate::signature::{Member, Param, ScalarType, Signature};

const MAX_FIELDS: usize = 1 << 16;
const MAX_NESTING: usize = 32;
const MAX_BYTES: usize = 1 << 24;

/// A struct as a list of the scalars and pointers in it, however deep they lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout<T> {
    /// Each with its offset.
    pub fields: Vec<(usize, T)>,
    /// In bytes.
    pub size: usize,
    alignment: usize,
}

/// A field's name and type in C++.
pub type Compiled<'a> = (&'a str, &'a str);

impl<T> Layout<T> {
    fn leaf(field: T, size: usize) -> Self {
        Self {
            fields: vec![(0, field)],
            size,
            alignment: size,
        }
    }

    fn empty() -> Self {
        Self {
            fields: Vec::new(),
            size: 0,
            alignment: 1,
        }
    }

    fn push(&mut self, inner: Self, offset: Option<usize>) {
        let start = offset.unwrap_or(self.size.next_multiple_of(inner.alignment));
        let fields = inner.fields.into_iter();
        self.fields
            .extend(fields.map(|(offset, field)| (start + offset, field)));
        self.size = start + inner.size;
        self.alignment = self.alignment.max(inner.alignment);
    }

    fn padded(mut self) -> Self {
        self.size = self.size.next_multiple_of(self.alignment);
        self
    }
}

impl Layout<usize> {
    /// C's layout of a member. A field is its index in [`Signature::params`].
    pub fn of(signature: &Signature, member: &Member) -> Self {
        match member {
            Member::Param(index) => Self::leaf(*index, size_of_param(&signature.params()[*index])),
            Member::Struct(_, fields) => {
                let mut layout = Self::empty();
                (fields.iter()).for_each(|field| layout.push(Self::of(signature, field), None));
                layout.padded()
            }
        }
    }

    /// Compares it with the struct that C++ spells `c_type`, where `fits` judges a field's type.
    /// The error is what each of the two has.
    pub(crate) fn compare(
        &self,
        params: &[Param],
        c_type: &str,
        fits: fn(&Param, &str) -> bool,
    ) -> Result<(), [String; 2]> {
        let Some(theirs) = Layout::parse(c_type).filter(|_| c_type.starts_with('{')) else {
            return Err(["a struct".to_owned(), format!("`{c_type}` there")]);
        };
        for (&(offset, index), &(found, (name, ty))) in self.fields.iter().zip(&theirs.fields) {
            let param = &params[index];
            // Names may differ. One that C++ has in another place means that two are swapped.
            let is_elsewhere =
                name != param.name && theirs.fields.iter().any(|it| it.1.0 == param.name);
            if (offset, Some(size_of_param(param))) != (found, size_of_type(ty))
                || !fits(param, ty)
                || is_elsewhere
            {
                return Err([
                    format!("the field `{param}` at byte {offset}"),
                    format!("`{name}: {ty}` at byte {found}"),
                ]);
            }
        }
        let sizes = [
            (self.fields.len(), self.size),
            (theirs.fields.len(), theirs.size),
        ];
        if sizes[0] != sizes[1] {
            return Err(
                sizes.map(|(count, size)| format!("a struct of {count} fields in {size} bytes"))
            );
        }
        Ok(())
    }
}

impl<'a> Layout<Compiled<'a>> {
    /// `None` if it is no type, or has a field of a type that signatures lack.
    pub fn parse(mut text: &'a str) -> Option<Self> {
        Self::read(&mut text, "", 0).filter(|_| text.is_empty())
    }

    fn read(text: &mut &'a str, name: &'a str, depth: usize) -> Option<Self> {
        let mut layout = Self::empty();
        let fits =
            |it: &Self| (it.fields.len() <= MAX_FIELDS && it.size <= MAX_BYTES).then_some(());
        if depth > MAX_NESTING {
            return None;
        } else if eat(text, '[') {
            let count = number(text).filter(|_| eat(text, ']'))?;
            let element = Self::read(text, name, depth + 1).filter(|it| !it.fields.is_empty())?;
            for _ in 0..count {
                layout.push(element.clone(), None);
                fits(&layout)?;
            }
        } else if eat(text, '{') {
            while eat(text, '+') {
                let name = take(text, |c| c != ':' && c != '@');
                let offset = if eat(text, '@') {
                    Some(number(text)?)
                } else {
                    None
                };
                eat(text, ':').then_some(())?;
                layout.push(Self::read(text, name, depth + 1)?, offset);
                fits(&layout)?;
            }
            eat(text, '}').then_some(())?;
            layout = layout.padded();
            layout.size = if eat(text, '=') {
                number(text)?
            } else {
                layout.size
            };
        } else {
            let ty = take(text, |c| c != '+' && c != '}');
            layout = Self::leaf((name, ty), size_of_type(ty)?);
        }
        Some(layout)
    }

    /// A number that two structs share if they have the same size, and the same types in the same places.
    pub fn digest(&self) -> u64 {
        let fields = self.fields.iter();
        fields.fold(self.size as u64, |sum, &(offset, (_, ty))| {
            digest_with(sum, offset, digest_of(ty))
        })
    }
}

/// What a field of this type adds to a [digest](Layout::digest), at offset 0.
pub const fn digest_of(ty: &str) -> u64 {
    let (mut digest, mut at) = (0, 0);
    while at < ty.len() {
        digest = digest_with(ty.as_bytes()[at] as u64, 1 << 20, digest);
        at += 1;
    }
    digest.rotate_right(32) | 1
}

/// `sum`, with a part at `offset`. A digest is a polynomial in the offsets, so parts add up.
pub const fn digest_with(sum: u64, offset: usize, part: u64) -> u64 {
    sum.wrapping_add(
        0x9e37_79b9_7f4a_7c15_u64
            .wrapping_pow(offset as u32)
            .wrapping_mul(part),
    )
}

/// In bytes.
pub fn size_of_param(param: &Param) -> usize {
    param.scalar().map_or(8, ScalarType::size)
}

fn size_of_type(ty: &str) -> Option<usize> {
    (ScalarType::from_name(ty).map(ScalarType::size)).or(ty.ends_with('*').then_some(8))
}

fn eat(text: &mut &str, symbol: char) -> bool {
    text.strip_prefix(symbol).map(|rest| *text = rest).is_some()
}

fn take<'a>(text: &mut &'a str, belongs: fn(char) -> bool) -> &'a str {
    let head;
    (head, *text) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    head
}

fn number(text: &mut &str) -> Option<usize> {
    take(text, |c| c.is_ascii_digit())
        .parse()
        .ok()
        .filter(|it| *it <= MAX_BYTES)
}
