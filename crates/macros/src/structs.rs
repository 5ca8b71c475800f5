//! Writes Rust's side of C++ declarations.

use std::path::Path;

use heck::{ToShoutySnakeCase, ToUpperCamelCase};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Error, Ident, LitStr, Result, Token, Visibility};

use crate::cpp::{self, Item, Tokens};
use crate::parse::{all, rust_ident};

pub fn expand(input: ParseStream<'_>) -> Result<TokenStream> {
    Ok(all(input, file)?.into_iter().collect())
}

/// `pub "path": a, B;`
fn file(input: ParseStream<'_>) -> Result<TokenStream> {
    let (visibility, name): (Visibility, LitStr) = (input.parse()?, input.parse()?);
    input.parse::<Token![:]>()?;
    let items = Punctuated::<Ident, Token![,]>::parse_separated_nonempty(input)?;
    input.parse::<Token![;]>()?;
    let path =
        Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default()).join(name.value());
    let shown = path.display().to_string();
    let bytes = std::fs::read(&path)
        .map_err(|why| Error::new(name.span(), format!("cannot read {shown}: {why}")))?;
    let text = String::from_utf8_lossy(&bytes);
    let tokens = cpp::tokenize(&text);
    // So that cargo sees a change to the file.
    let mut code = quote!(
        const _: &[u8] = ::core::include_bytes!(#shown);
    );
    for ident in items {
        let refusal = |why| {
            Error::new(
                ident.span(),
                format!("cannot read `{ident}` in {shown}: {why}"),
            )
        };
        let item = cpp::find(&tokens, &ident.to_string()).map_err(refusal)?;
        let doc = format!("`{ident}` in `{}`.", name.value());
        let declared =
            declare(&visibility, &ident, item).map_err(|why| refusal(why.to_string()))?;
        code.extend(quote!(#[doc = #doc] #[allow(dead_code, missing_docs, non_camel_case_types, non_snake_case)] #declared));
    }
    Ok(code)
}

fn declare(visibility: &Visibility, ident: &Ident, item: Item<'_>) -> Result<TokenStream> {
    let field = quote!(::tch_xpu::Field);
    let (declaration, generics, arguments, digest, default) = match item {
        Item::Constant(value) => {
            let (name, value) = (constant(&ident.to_string()), integer(value)?);
            return Ok(quote!(#visibility const #name: usize = #value;));
        }
        Item::Enum { base, variants } => {
            let base = rust_type(base)?;
            let names: Vec<_> = variants
                .iter()
                .map(|it| rust_ident(&it[0].to_upper_camel_case(), Span::call_site()))
                .collect();
            let values: Vec<_> = variants
                .iter()
                .map(|it| integer(&it[1..]))
                .collect::<Result<_>>()?;
            let first = names.first();
            let declaration = quote! {
                #[derive(Clone, Copy, Debug, PartialEq, Eq)]
                #[repr(#base)]
                #visibility enum #ident { #(#names #values),* }
            };
            (
                declaration,
                quote!(),
                quote!(),
                quote!(<#base as #field>::DIGEST),
                quote!(Self::#first),
            )
        }
        Item::Struct { parameters, fields } => {
            let parameters: Vec<_> = parameters.into_iter().map(constant).collect();
            let (generics, arguments) = (
                quote!(<#(const #parameters: usize),*>),
                quote!(<#(#parameters),*>),
            );
            let names: Vec<_> = fields
                .iter()
                .map(|it| rust_ident(it.name, Span::call_site()))
                .collect();
            let types = fields.iter().map(|it| {
                let array = |inner, length: &Tokens<'_>| {
                    integer(length).map(|length| quote!([#inner; #length]))
                };
                it.lengths.iter().try_rfold(rust_type(it.ty)?, array)
            });
            let types: Vec<_> = types.collect::<Result<_>>()?;
            let declaration = quote! {
                #[derive(Clone, Copy, Debug)]
                #[repr(C)]
                #visibility struct #ident #generics { #(pub #names: #types),* }

                impl #generics ::tch_xpu::Struct for #ident #arguments {}
            };
            let digest = quote!({
                let sum = 0;
                #(let sum = ::tch_xpu::digest_with(sum, ::core::mem::offset_of!(Self, #names), <#types as #field>::DIGEST);)*
                sum
            });
            (
                declaration,
                generics,
                arguments,
                digest,
                quote!(Self { #(#names: #field::DEFAULT),* }),
            )
        }
    };
    Ok(quote! {
        #declaration

        // SAFETY: it has a C layout, of which this is the digest.
        unsafe impl #generics #field for #ident #arguments {
            const DIGEST: u64 = #digest;
            const DEFAULT: Self = #default;
        }

        impl #generics ::core::default::Default for #ident #arguments {
            fn default() -> Self {
                #field::DEFAULT
            }
        }
    })
}

fn constant(name: &str) -> Ident {
    format_ident!("{}", name.to_shouty_snake_case())
}

/// Arithmetic on literals and constants.
fn integer(tokens: Tokens<'_>) -> Result<TokenStream> {
    let words = tokens
        .iter()
        .map(|it| match it.starts_with(char::is_alphabetic) {
            true => it.to_shouty_snake_case(),
            false => (*it).to_owned(),
        });
    Ok(words.collect::<String>().parse()?)
}

fn rust_type(ty: Tokens<'_>) -> Result<TokenStream> {
    if let [name, "<", arguments @ .., ">"] = ty {
        let arguments: Vec<_> = arguments
            .split(|it| *it == ",")
            .map(integer)
            .collect::<Result<_>>()?;
        let name = rust_type(&[name])?;
        return Ok(quote!(#name<#({ #arguments }),*>));
    }
    let name = ty.strip_prefix(&["std", ":", ":"]).unwrap_or(ty).join(" ");
    let sized = |head| name.strip_prefix(head)?.strip_suffix("_t");
    let rust = match (&*name, sized("int"), sized("uint")) {
        (_, Some(bits), _) => format!("i{bits}"),
        (_, _, Some(bits)) => format!("u{bits}"),
        ("int", ..) => "i32".into(),
        ("unsigned" | "unsigned int", ..) => "u32".into(),
        ("size_t", ..) => "u64".into(),
        ("float", ..) => "f32".into(),
        ("double", ..) => "f64".into(),
        _ => name.clone(),
    };
    let unknown = |_| Error::new(Span::call_site(), format!("Rust has no type `{name}`"));
    let ident: Ident = syn::parse_str(&rust).map_err(unknown)?;
    Ok(quote!(#ident))
}
