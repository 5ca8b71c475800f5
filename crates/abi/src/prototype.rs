//! The C types of a library's functions, as its compiler saw them, and whether a signature fits.

use std::fmt;

use crate::layout::Layout;
use crate::signature::{DType, Member, Param, ParamKind, Signature};

/// A C function. It displays as one word, such as `scale(const_f32*,f32*,i32,void*)void`.
///
/// A type is a number as signatures spell it, `queue`, `void`, or `other`; or one of these before a
/// `*`, for a pointer or a reference. A pointer to a vector counts as one to its element. A struct by
/// value is spelled as its [layout](crate::layout).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prototype {
    /// Its name.
    pub name: String,
    /// The type of each parameter.
    pub params: Vec<String>,
    /// The type of its result.
    pub result: String,
}

impl Prototype {
    /// Reads what it displays as.
    pub fn parse(word: &str) -> Option<Self> {
        let (name, rest) = word.split_once('(')?;
        let (params, result) = rest.split_once(')')?;
        Some(Self {
            name: name.to_owned(),
            params: params.split_terminator(',').map(str::to_owned).collect(),
            result: result.to_owned(),
        })
    }

    /// Fails if a call by `signature` would pass or return other bits than the function takes them
    /// for. A described dispatcher's result is not the signature's to state. The error is what each of
    /// the two has.
    pub fn check(&self, signature: &Signature, is_described: bool) -> Result<(), [String; 2]> {
        let mismatch = |described: String, compiled: String| Err([described, compiled]);
        let mut types: Vec<_> = self.params.iter().map(String::as_str).collect();
        // A function that needs no queue may leave out a last one.
        let ends_in_queue = signature
            .params()
            .last()
            .is_some_and(|it| it.kind == ParamKind::Queue);
        if ends_in_queue && types.len() + 1 == signature.members().len() {
            types.push("queue");
        }
        compare(signature, &types, fits)?;
        match (signature.returns_status(), &*self.result) {
            (false, "void") | (true, "i32" | "u32") => Ok(()),
            (false, _) if is_described => Ok(()),
            (false, found) => mismatch(
                "no `-> status`".to_owned(),
                format!("a result, `{found}`, which would be ignored"),
            ),
            (true, found) => mismatch("`-> status`, an `int`".to_owned(), format!("`{found}`")),
        }
    }
}

/// Compares each C parameter with its type, where `fits` judges all but structs.
pub(crate) fn compare(
    signature: &Signature,
    types: &[&str],
    fits: fn(&Param, &str) -> bool,
) -> Result<(), [String; 2]> {
    let (members, params) = (signature.members(), signature.params());
    if members.len() != types.len() {
        return Err([
            format!("{} parameters", members.len()),
            types.len().to_string(),
        ]);
    }
    members
        .iter()
        .zip(types)
        .try_for_each(|(member, &ty)| match member {
            Member::Param(index) if fits(&params[*index], ty) => Ok(()),
            Member::Param(_) => Err([
                format!("`{}`", signature.member_text(member)),
                format!("`{}` there", ty.replace("const_", "const ")),
            ]),
            Member::Struct(..) if ty == "other" => Ok(()),
            Member::Struct(..) => Layout::of(signature, member).compare(params, ty, fits),
        })
}

impl fmt::Display for Prototype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}){}", self.name, self.params.join(","), self.result)
    }
}

fn is_integer(dtype: DType) -> bool {
    dtype == DType::Bool || dtype.name().starts_with(['i', 'u'])
}

fn fits(param: &Param, c_type: &str) -> bool {
    let pointee = c_type.strip_suffix('*');
    let is_address = pointee.is_some() || ["i64", "u64"].contains(&c_type);
    match (&param.kind, pointee) {
        _ if c_type == "other" => true,
        // A wrapper of one word is passed as that word.
        _ if c_type.starts_with('{') => {
            let size = c_type.rsplit('=').next().and_then(|size| size.parse().ok());
            size.is_some_and(|size: usize| size <= 8)
        }
        (ParamKind::Reference { .. }, _) => pointee.is_some(),
        (ParamKind::Queue, _) => [
            "queue",
            "queue*",
            "const_queue*",
            "void*",
            "const_void*",
            "i64",
            "u64",
        ]
        .contains(&c_type),
        (ParamKind::Tensor(_) | ParamKind::Scratch(_), None) => is_address,
        (ParamKind::Tensor(tensor) | ParamKind::Scratch(tensor), Some(pointee)) => {
            let element = pointee.trim_start_matches("const_");
            let may_write = element == pointee || !tensor.access.writes();
            let holds = |element| holds(tensor.dtype, element);
            may_write && element != "queue" && DType::from_name(element).is_none_or(holds)
        }
        (
            ParamKind::Scalar { ty, .. }
            | ParamKind::Derived { ty, .. }
            | ParamKind::Tuned { ty, .. },
            _,
        ) => {
            let Some(ours) = DType::from_name(ty.name()) else {
                return false;
            };
            match DType::from_name(c_type) {
                None => is_address && is_integer(ours) && ours.size() == 8,
                // A launch extends an integer to 64 bits.
                Some(theirs) if is_integer(ours) => {
                    is_integer(theirs) && theirs.size() >= ours.size()
                }
                Some(theirs) => theirs == ours || (ours.size() == 2 && theirs == DType::U16),
            }
        }
    }
}

/// Whether C++ may see a tensor of `dtype` as `element`s.
fn holds(dtype: DType, element: DType) -> bool {
    use DType::{C64, C128, F32, F64, U8, U32, U64};
    match (dtype, element) {
        // Bytes stand for anything, and anything has bytes.
        (U8, _) | (_, U8) | (C64, F32) | (C128, F64) => true,
        // Narrow values are packed into words.
        _ if dtype.size() <= 2 && is_integer(element) => {
            element.size() == dtype.size()
                || (element.size() > dtype.size() && matches!(element, U32 | U64))
                || (dtype.size() == 1 && element.size() > 1)
        }
        _ if is_integer(element) && element.size() == dtype.size() => {
            is_integer(dtype) || matches!(element, U32 | U64)
        }
        _ => dtype == element,
    }
}
