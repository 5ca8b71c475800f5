//! Writes a library's struct.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use tch_xpu_abi::manifest::Manifest;

use crate::methods::{cfgs, methods};
use crate::parse::{Kernel, Library, variable};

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
    let methods = kernels.iter().map(|kernel| methods(kernel, kernels));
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
            /// Loads the library that the build script put into the executable, unless it is loaded
            /// for this device already.
            // A higher-ranked bound is tested where `load` is used, not here.
            pub fn load(xpu: &::tch_xpu::Xpu) -> ::tch_xpu::Result<Self>
            where
                for<'a> Self: ::tch_xpu::Embedded,
            {
                Self::load_static(xpu).cloned()
            }

            /// Like `load`, with no copy, and so fast enough to call for each launch.
            pub fn load_static(xpu: &::tch_xpu::Xpu) -> ::tch_xpu::Result<&'static Self>
            where
                for<'a> Self: ::tch_xpu::Embedded,
            {
                static LOADED: ::tch_xpu::PerDevice<#ident> = ::tch_xpu::PerDevice::new();
                let bytes = <Self as ::tch_xpu::Embedded>::bytes();
                // SAFETY: the condition of `Embedded`.
                LOADED.get(xpu, || unsafe { Self::__bind(::tch_xpu::Library::from_bytes(xpu, #name, bytes)?) })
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
