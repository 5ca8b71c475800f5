//! Writes the methods of one kernel.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::Attribute;
use syn::ext::IdentExt;
use tch_xpu_abi::signature::{Param, ParamKind, ScalarType, Signature};

use crate::parse::{Kernel, rust_ident};

/// `all` are the kernels of its library.
pub fn methods(kernel: &Kernel, all: &[Kernel]) -> TokenStream {
    let Kernel {
        attrs,
        method,
        signature,
    } = kernel;
    let conditions = cfgs(attrs);
    let unchecked = format_ident!("{}_unchecked", method, span = method.span());
    let (params, args): (Vec<_>, Vec<_>) = signature.passed().filter_map(rust_param).unzip();
    let (all_params, all_args): (Vec<_>, Vec<_>) =
        signature.params().iter().filter_map(rust_param).unzip();
    let doc = format!("\n\nChecks the arguments and launches\n\n```text\n{signature}\n```");
    let unchecked_doc = format!(
        "Launches `{}` with no checks and nothing derived.\n\n# Safety\n\
         The tensors must be on the library's device, and must hold whatever the kernel reads and \
         writes when it is called with these arguments.",
        signature.name()
    );
    // A kernel that has such a name itself keeps it.
    let free = |name: Ident| all.iter().all(|other| other.method != name).then_some(name);
    let on = free(format_ident!("{}_on", method, span = method.span())).map(|name| {
        let (doc, stream) = (format!("Like [`Self::{}`], on a stream.", method.unraw()), extra("stream", signature));
        quote! {
            #conditions
            #[doc = #doc]
            #[inline]
            pub fn #name(&self, #stream: &::tch_xpu::Stream, #(#params),*) -> ::tch_xpu::Result<()> {
                self.#method.launch_on(#stream, &[#(#args),*])
            }
        }
    });
    let call = free(format_ident!("call_{}", method, span = method.span()))
        .map(|name| call(kernel, &name));
    quote! {
        #on
        #call

        #(#attrs)*
        #[doc = #doc]
        #[inline]
        pub fn #method(&self, #(#params),*) -> ::tch_xpu::Result<()> {
            self.#method.launch(&[#(#args),*])
        }

        #conditions
        #[doc = #unchecked_doc]
        #[inline]
        pub unsafe fn #unchecked(&self, #(#all_params),*) -> ::tch_xpu::Result<()> {
            // SAFETY: the caller vouches for the arguments.
            unsafe { self.#method.launch_unchecked(&[#(#all_args),*]) }
        }
    }
}

/// The function that loads the library for its tensors' device, and allocates the outputs.
fn call(
    Kernel {
        attrs,
        method,
        signature,
    }: &Kernel,
    name: &Ident,
) -> TokenStream {
    let (conditions, open, kernel) = (cfgs(attrs), signature.outputs(), signature.name());
    let given = signature.passed().filter(|param| !param.is_allocated());
    let (mut params, args): (Vec<_>, Vec<_>) = given.filter_map(rust_param).unzip();
    let local = |name: &str| rust_ident(name, Span::mixed_site());
    let sizes = Vec::from_iter(
        open.sizes
            .iter()
            .map(|&slot| local(&signature.names()[slot])),
    );
    let kinds = Vec::from_iter(
        open.dtypes
            .iter()
            .map(|name| extra(&format!("kind_{}", name.to_lowercase()), signature)),
    );
    params.extend(
        sizes
            .iter()
            .map(|size| quote!(#size: ::core::primitive::i64)),
    );
    params.extend(kinds.iter().map(|kind| quote!(#kind: ::tch_xpu::tch::Kind)));
    let xpu = match signature.passed().find(|param| param.is_input()) {
        Some(Param { name, .. }) => {
            let tensor = local(name);
            quote!(&::tch_xpu::device_of(#kernel, #name, #tensor)?)
        }
        None => {
            let xpu = extra("xpu", signature);
            params.insert(0, quote!(#xpu: &::tch_xpu::Xpu));
            quote!(#xpu)
        }
    };

    let outputs = Vec::from_iter(
        signature
            .passed()
            .filter(|it| it.is_allocated())
            .map(|it| &*it.name),
    );
    let made = extra("made", signature);
    let next = outputs
        .iter()
        .map(|_| quote!(#made.next().expect("one is made for each output")));
    let types = outputs.iter().map(|_| quote!(::tch_xpu::tch::Tensor));
    let gives = match outputs.is_empty() {
        true => String::new(),
        false => format!(" It allocates and returns `{}`.", outputs.join("`, `")),
    };
    let doc = format!(
        "Like [`Self::{}`], on the device of its arguments.{gives}",
        method.unraw()
    );
    quote! {
        #conditions
        #[doc = #doc]
        #[allow(unused_mut, unused_parens, unused_variables, clippy::double_parens)]
        pub fn #name(#(#params),*) -> ::tch_xpu::Result<(#(#types),*)>
        where
            for<'a> Self: ::tch_xpu::Embedded,
        {
            let mut #made = Self::load_static(#xpu)?.#method.call([#(#args),*], &[#(#sizes),*], &[#(#kinds),*])?.into_iter();
            ::core::result::Result::Ok((#(#next),*))
        }
    }
}

/// A name of ours that is none of the signature's.
fn extra(name: &str, signature: &Signature) -> Ident {
    let mut names = signature
        .params()
        .iter()
        .map(|param| &param.name)
        .chain(signature.names());
    match names.any(|taken| taken == name) {
        true => extra(&format!("{name}_"), signature),
        false => Ident::new(name, Span::mixed_site()),
    }
}

/// A parameter as Rust declares it, and as it becomes an `Arg`; `None` for the queue.
fn rust_param(param: &Param) -> Option<(TokenStream, TokenStream)> {
    let ty = match &param.kind {
        ParamKind::Queue => return None,
        ParamKind::Reference { ty, writes } => {
            let (mutable, ty) = (
                writes.then(|| quote!(mut)),
                rust_ident(ty, Span::call_site()),
            );
            quote!(&#mutable #ty)
        }
        // The launch narrows it to the dtype that the tensors choose.
        ParamKind::Scalar { ty, .. } if param.type_param.is_some() => match ty.range() {
            Some(_) => quote!(::core::primitive::i128),
            None => quote!(::core::primitive::f64),
        },
        ParamKind::Tensor(tensor) | ParamKind::Scratch(tensor) => {
            let mutable = tensor.access.writes().then(|| quote!(mut));
            let reference = quote!(&#mutable ::tch_xpu::tch::Tensor);
            if tensor.optional {
                quote!(::core::option::Option<#reference>)
            } else {
                reference
            }
        }
        ParamKind::Scalar { ty, .. }
        | ParamKind::Derived { ty, .. }
        | ParamKind::Tuned { ty, .. } => {
            let name = format_ident!("{}", ty.name());
            match ty {
                ScalarType::F16 | ScalarType::BF16 => quote!(::tch_xpu::#name),
                _ => quote!(::core::primitive::#name),
            }
        }
    };
    let name = rust_ident(&param.name, Span::mixed_site());
    Some(match param.default {
        Some(_) => (
            quote!(#name: impl ::core::convert::Into<::core::option::Option<#ty>>),
            quote!(::tch_xpu::Arg::from(#name.into())),
        ),
        None => (quote!(#name: #ty), quote!(::tch_xpu::Arg::from(#name))),
    })
}

pub fn cfgs(attrs: &[Attribute]) -> TokenStream {
    let cfgs = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    quote!(#(#cfgs)*)
}
