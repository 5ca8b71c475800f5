//! The macros `kernels!` and `structs!`. Use them through `tch_xpu`.

mod cpp;
mod expand;
mod methods;
mod parse;
mod structs;

use proc_macro::TokenStream;

/// Declares kernel libraries, each as a struct with a typed method for each kernel.
///
/// ```text
/// tch_xpu::kernels! {
///     pub unsafe library Norms {
///         /// Normalises each row.
///         fn rms_norm(x: In<f16, [rows, cols]>, w: Option<In<f16, [cols]>>,
///                     y: Out<f16, [rows, cols]>, rows: i32, cols: i32, eps: f32, queue)
///             where cols % 32 == 0;
///     }
/// }
/// ```
///
/// | The struct has | It does |
/// |---|---|
/// | `load(&xpu)` | loads the library `norms` that the build script put into the executable, once for each device |
/// | `load_static(&xpu)` | gives a `&'static` to the same |
/// | `unsafe open(&xpu, path)` | loads a library file |
/// | `library()` | gives the `Library` |
/// | `rms_norm(&x, Some(&w), &mut y, eps)` | checks and launches; `rows` and `cols` are derived |
/// | `rms_norm_on(&stream, &x, Some(&w), &mut y, eps)` | does so on that stream |
/// | `Norms::call_rms_norm(&x, Some(&w), eps)` | loads the library for the device of `x`, and returns a new `y` |
/// | `unsafe rms_norm_unchecked(&x, Some(&w), &mut y, rows, cols, eps)` | launches with no checks |
///
/// `fn rms_norm;` takes the signature of a described kernel from the library that the build script
/// compiles. A parameter with a default takes its value or `None`.
///
/// `#[library = "name"]` on the library names a build that is not the struct's name in snake case.
/// `#[rust_name = "name"]` on a kernel renames its methods. Doc comments and `#[cfg]` carry over.
///
/// # Safety
///
/// With `unsafe`, the author vouches that each signature is true: the C function has these
/// parameters, and whenever the extents and conditions hold, it accesses only these tensors, as
/// declared, on the queue it is given. The methods are safe because of that.
#[proc_macro]
pub fn kernels(input: TokenStream) -> TokenStream {
    let parse::Libraries(libraries) = syn::parse_macro_input!(input);
    libraries
        .iter()
        .map(expand::library)
        .collect::<proc_macro2::TokenStream>()
        .into()
}

/// Declares Rust's side of C++ structs, for a dispatcher that takes them by reference.
///
/// ```text
/// tch_xpu::structs! {
///     pub "kernels/plan.hpp": max_dims, Kind, Plan;
/// }
/// ```
///
/// It reads the named items from the file, whose path starts at the package's folder.
///
/// | In C++ | In Rust |
/// |---|---|
/// | `constexpr int max_dims = 8;` | `const MAX_DIMS: usize` |
/// | `enum class Kind : uint8_t { f32, boolean };` | `enum Kind { F32, Boolean }` |
/// | `struct Plan { Kind kind; int64_t sizes[max_dims]; };` | the same, with `Default` |
/// | `template <int N> struct Walk { … };` | `struct Walk<const N: usize>` |
///
/// A field is a number, a `bool`, an array, or a type that this macro has declared. Rust allows no
/// arithmetic on a template's integer. Each launch
/// compares the layout with what the C++ compiler saw.
#[proc_macro]
pub fn structs(input: TokenStream) -> TokenStream {
    let expanded = syn::parse::Parser::parse(structs::expand, input);
    expanded
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
