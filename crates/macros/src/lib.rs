//! The `kernels!` macro. Use it as `tch_xpu::kernels!`.

mod expand;
mod parse;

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
/// | `load(&xpu)` | loads the library `norms` that the build script put into the executable |
/// | `unsafe open(&xpu, path)` | loads a library file |
/// | `library()` | gives the `Library` |
/// | `rms_norm(&x, Some(&w), &mut y, eps)` | checks and launches; `rows` and `cols` are derived |
/// | `unsafe rms_norm_unchecked(&x, Some(&w), &mut y, rows, cols, eps)` | launches with no checks |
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
