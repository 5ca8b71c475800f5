//! From Rust's results to the dispatcher's values.

use std::pin::Pin;

use cxx::Exception;
use tch_xpu::tch::Tensor;

use crate::argument::Scalar;
use crate::sys::{self, Facts, Frame, Schema, Tag};

/// One result of a kernel.
pub enum Output {
    Tensor(Tensor),
    Tensors(Vec<Tensor>),
    Number(Scalar),
}

/// What a kernel returns: `()`, one of these, or a tuple of them.
///
/// | Schema | Rust |
/// |---|---|
/// | `Tensor`, `Tensor[]` | [`Tensor`], `Vec<Tensor>` |
/// | `Scalar`, `int`, `float`, `bool` | [`Scalar`], `i64`, `f64`, `bool` |
/// | `Tensor(a!)` | nothing: the kernel writes the argument, and that is returned for it |
pub trait Results {
    /// Appends the types, as a schema spells them.
    #[doc(hidden)]
    fn types(types: &mut Vec<&'static str>);
    #[doc(hidden)]
    fn append(self, outputs: &mut Vec<Output>);
}

macro_rules! single {
    ($($type:ty, $name:literal, $output:expr;)*) => {$(
        impl Results for $type {
            fn types(types: &mut Vec<&'static str>) {
                types.push($name);
            }
            fn append(self, outputs: &mut Vec<Output>) {
                outputs.push($output(self));
            }
        }
    )*};
}

single! {
    Tensor, "Tensor", Output::Tensor;
    Vec<Tensor>, "Tensor[]", Output::Tensors;
    Scalar, "Scalar", Output::Number;
    i64, "int", |value| Output::Number(Scalar::Int(value));
    f64, "float", |value| Output::Number(Scalar::Float(value));
    bool, "bool", |value| Output::Number(Scalar::Bool(value));
}

impl Results for () {
    fn types(_: &mut Vec<&'static str>) {}
    fn append(self, _: &mut Vec<Output>) {}
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),+))*) => {$(
        impl<$($type: Results),+> Results for ($($type,)+) {
            fn types(types: &mut Vec<&'static str>) {
                $($type::types(types);)+
            }
            fn append(self, outputs: &mut Vec<Output>) {
                $(self.$index.append(outputs);)+
            }
        }
    )*};
}

// A tuple inside a tuple is flattened, which serves the few operators with more results.
tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
}

/// Checks that a kernel which returns `R` fits the schema.
pub(crate) fn check<R: Results>(schema: &Schema) -> Result<(), String> {
    let new = schema.results.iter().filter(|result| result.argument < 0);
    let wanted: Vec<_> = new.map(|result| result.type_name.as_str()).collect();
    let mut found = Vec::new();
    R::types(&mut found);
    if wanted == found {
        return Ok(());
    }
    Err(format!(
        "wanted a kernel that returns ({}), found one that returns ({}); the schema is {}",
        wanted.join(", "),
        found.join(", "),
        schema.text
    ))
}

/// Hands over the outputs of a kernel that passed [`check`].
pub(crate) fn push(
    schema: &Schema,
    outputs: Vec<Output>,
    mut frame: Pin<&mut Frame>,
) -> Result<(), Exception> {
    let mut outputs = outputs.into_iter();
    for result in &schema.results {
        if let Ok(index) = result.argument.try_into() {
            sys::push_argument(frame.as_mut(), index)?;
            continue;
        }
        match outputs.next().expect("`check` has counted the outputs") {
            Output::Tensor(tensor) => sys::push_tch(frame.as_mut(), &tensor)?,
            Output::Tensors(tensors) => {
                for tensor in &tensors {
                    sys::push_tch(frame.as_mut(), tensor)?;
                }
                sys::pack_tensors(frame.as_mut(), tensors.len())?;
            }
            Output::Number(number) => {
                let (tag, integer, real) = match number {
                    Scalar::Bool(value) => (Tag::Bool, value.into(), 0.0),
                    Scalar::Int(value) => (Tag::Int, value, 0.0),
                    Scalar::Float(value) => (Tag::Float, 0, value),
                };
                sys::push_number(frame.as_mut(), &Facts { tag, integer, real })?;
            }
        }
    }
    Ok(())
}
