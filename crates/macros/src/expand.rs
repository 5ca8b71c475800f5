//! Writes the struct and its methods.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Attribute;
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::signature::{Param, ParamKind, ScalarType};

use crate::parse::{Kernel, Library, rust_ident, variable};

pub fn library(library: &Library) -> TokenStream {
    let Library {
        attrs,
        visibility,
        ident,
        name,
        manifest,
        kernels,
    } = library;
    let conditions = cfgs(attrs);
    let fields: Vec<_> = kernels.iter().map(|kernel| &kernel.method).collect();
    let field_cfgs: Vec<_> = kernels.iter().map(|kernel| cfgs(&kernel.attrs)).collect();
    let signatures = kernels.iter().map(|kernel| kernel.signature.to_string());
    let backwards = kernels.iter().map(|kernel| {
        let mut declared = kernels.iter().map(|other| &other.signature);
        let found = declared.find(|other| Some(other.name()) == kernel.signature.backward());
        let text = found.map(ToString::to_string);
        text.map_or(
            quote!(::core::option::Option::None),
            |text| quote!(::core::option::Option::Some(#text)),
        )
    });
    let methods = kernels.iter().map(methods);
    let doc = format!("\n\nThe kernels of the library `{name}`, loaded for one device.");

    let variable = variable(name);
    let embedded = std::env::var_os(&variable).map(|_| {
        let contradictions = contradictions(kernels, manifest.as_ref());
        quote! {
            #conditions
            const _: () = { #contradictions };

            #conditions
            // SAFETY: `unsafe library` vouches for the crate's own library.
            unsafe impl ::tch_xpu::Embedded for #ident {
                fn bytes() -> &'static [u8] {
                    ::core::include_bytes!(::core::env!(#variable))
                }
            }
        }
    });

    quote! {
        #(#attrs)*
        #[doc = #doc]
        #[derive(Clone, Debug)]
        #[allow(non_snake_case)]
        #visibility struct #ident {
            library: ::tch_xpu::Library,
            #(#field_cfgs #fields: ::tch_xpu::Kernel,)*
        }

        #embedded

        #conditions
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        impl #ident {
            /// Loads the library that the build script put into the executable.
            // A higher-ranked bound is tested where `load` is used, not here.
            pub fn load(xpu: &::tch_xpu::Xpu) -> ::tch_xpu::Result<Self>
            where
                for<'a> Self: ::tch_xpu::Embedded,
            {
                let bytes = <Self as ::tch_xpu::Embedded>::bytes();
                // SAFETY: the condition of `Embedded`.
                unsafe { Self::__bind(::tch_xpu::Library::from_bytes(xpu, #name, bytes)?) }
            }

            /// Loads a library file.
            ///
            /// # Safety
            /// The file must be a library of which the declared signatures are true.
            pub unsafe fn open(
                xpu: &::tch_xpu::Xpu,
                path: impl ::core::convert::AsRef<::std::path::Path>,
            ) -> ::tch_xpu::Result<Self> {
                // SAFETY: the caller vouches for the file.
                unsafe { Self::__bind(::tch_xpu::Library::open(xpu, path)?) }
            }

            /// The library that holds the kernels.
            pub fn library(&self) -> &::tch_xpu::Library {
                &self.library
            }

            unsafe fn __bind(library: ::tch_xpu::Library) -> ::tch_xpu::Result<Self> {
                ::core::result::Result::Ok(Self {
                    // SAFETY: `unsafe library` vouches for the signatures.
                    #(#field_cfgs #fields: unsafe { library.kernel_with_backward(#signatures, #backwards) }?,)*
                    library,
                })
            }

            #(#methods)*
        }
    }
}

/// An error for each signature that the library contradicts.
fn contradictions(kernels: &[Kernel], manifest: Option<&Manifest>) -> TokenStream {
    let errors = kernels.iter().filter_map(|kernel| {
        let error = manifest?.confirms(&kernel.signature).err()?;
        let (conditions, message) = (cfgs(&kernel.attrs), error.to_string());
        Some(quote_spanned!(kernel.method.span()=> #conditions ::core::compile_error!(#message);))
    });
    errors.collect()
}

fn methods(kernel: &Kernel) -> TokenStream {
    let Kernel {
        attrs,
        method,
        signature,
    } = kernel;
    let conditions = cfgs(attrs);
    let unchecked = format_ident!("{method}_unchecked", span = method.span());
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
    quote! {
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
        ParamKind::Scalar { ty, .. } | ParamKind::Derived { ty, .. } => {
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

fn cfgs(attrs: &[Attribute]) -> TokenStream {
    let cfgs = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    quote!(#(#cfgs)*)
}
