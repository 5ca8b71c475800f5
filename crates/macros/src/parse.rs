//! Reads the macro's input. The signatures themselves go to the one parser in `tch-xpu-abi`.

use heck::ToSnakeCase;
use proc_macro2::{Delimiter, Spacing, Span, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Ident, Lit, LitStr, Result, Token, Visibility};
use tch_xpu_abi::library::LibraryFile;
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::signature::{Signature, SignatureError};

syn::custom_keyword!(library);

/// The methods that every library has.
const RESERVED: [&str; 4] = ["load", "load_static", "open", "library"];

pub struct Libraries(pub Vec<Library>);

pub struct Library {
    pub attrs: Vec<Attribute>,
    pub visibility: Visibility,
    pub ident: Ident,
    /// What the build script calls it.
    pub name: String,
    /// That of the build, if a build script has made one.
    pub manifest: Option<Manifest>,
    pub kernels: Vec<Kernel>,
}

/// `tch_xpu_build::Kernels::compile` sets it to the library's path, for the crate that it builds for.
pub fn variable(library: &str) -> String {
    format!(
        "TCH_XPU_LIBRARY_{}",
        library.to_ascii_uppercase().replace('-', "_")
    )
}

/// Loading reports whatever is wrong with the file.
fn manifest(library: &str) -> Option<Manifest> {
    let bytes = std::fs::read(std::env::var_os(variable(library))?).ok()?;
    Manifest::of(&LibraryFile::parse(&bytes).ok()?.images[0]).ok()
}

/// Under `DOCS_RS` nothing is compiled, and the build script lists what it read in the sources.
fn outlined(library: &str, kernel: &str) -> Option<Signature> {
    let list = std::env::var(variable(library).replacen("LIBRARY", "SIGNATURES", 1)).ok()?;
    let mut signatures = list.split(';').filter_map(|text| text.parse().ok());
    signatures.find(|signature: &Signature| signature.name() == kernel)
}

pub struct Kernel {
    pub attrs: Vec<Attribute>,
    pub method: Ident,
    pub signature: Signature,
}

impl Parse for Libraries {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        all(input, Library::parse).map(Self)
    }
}

impl Parse for Library {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut attrs = input.call(Attribute::parse_outer)?;
        let name = take_setting(&mut attrs, "library")?;
        let visibility = input.parse()?;
        if input.parse::<Option<Token![unsafe]>>()?.is_none() {
            return Err(input.error(
                "wanted `unsafe library`: the author vouches that the signatures are true",
            ));
        }
        input.parse::<library>()?;
        let ident: Ident = input.parse()?;
        let name = name.map_or_else(|| ident.unraw().to_string().to_snake_case(), |n| n.value());
        let body;
        syn::braced!(body in input);
        let manifest = manifest(&name);
        Ok(Self {
            attrs,
            visibility,
            ident,
            kernels: all(&body, |input| {
                Kernel::parse(input, &name, manifest.as_ref())
            })?,
            name,
            manifest,
        })
    }
}

impl Kernel {
    fn parse(input: ParseStream<'_>, library: &str, manifest: Option<&Manifest>) -> Result<Self> {
        let mut attrs = input.call(Attribute::parse_outer)?;
        let rust_name = take_setting(&mut attrs, "rust_name")?;
        input.parse::<Token![fn]>()?;
        let span = input.span();
        let (mut text, is_name) = (Text::default(), input.peek2(Token![;]));
        while !input.is_empty() && !input.peek(Token![;]) {
            text.push_tree(input.parse()?);
        }
        text.push("", input.parse::<Token![;]>()?.span);
        let lacks = "a name alone stands for a described kernel of a library that the build script compiles, and \
                     there is none of this name: write its signature";
        let signature: Signature = match is_name {
            true => (manifest.and_then(|it| it.get(text.text.trim())).cloned())
                .or_else(|| outlined(library, text.text.trim()))
                .ok_or_else(|| Error::new(span, lacks))?,
            false => text.text.parse().map_err(|error| text.locate(error))?,
        };

        let method = match rust_name {
            Some(name) => name.parse()?,
            None => rust_ident(signature.name(), span),
        };
        if RESERVED.iter().any(|reserved| method.unraw() == reserved) {
            let message = format!(
                "every library has a method `{}`: add `#[rust_name = \"...\"]`",
                method.unraw()
            );
            return Err(Error::new(method.span(), message));
        }
        Ok(Self {
            attrs,
            method,
            signature,
        })
    }
}

/// A C name as a Rust identifier. `in` becomes `r#in`, and `self`, which cannot be raw, `self_`.
pub fn rust_ident(name: &str, span: Span) -> Ident {
    match name {
        "_" | "self" | "Self" | "super" | "crate" => Ident::new(&format!("{name}_"), span),
        _ if name == "gen" || syn::parse_str::<Ident>(name).is_err() => Ident::new_raw(name, span),
        _ => Ident::new(name, span),
    }
}

pub fn all<T>(
    input: ParseStream<'_>,
    one: impl Fn(ParseStream<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| one(input))).collect()
}

/// Removes `#[name = "text"]` from `attrs`, and gives its text.
fn take_setting(attrs: &mut Vec<Attribute>, name: &str) -> Result<Option<LitStr>> {
    let Some(index) = attrs.iter().position(|attr| attr.path().is_ident(name)) else {
        return Ok(None);
    };
    match &attrs.remove(index).meta.require_name_value()?.value {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Ok(Some(text.clone())),
        other => Err(Error::new_spanned(other, "wanted a string")),
    }
}

/// Tokens as text, remembering where each came from.
#[derive(Default)]
struct Text {
    text: String,
    spans: Vec<(usize, Span)>,
}

impl Text {
    fn push(&mut self, token: &str, span: Span) {
        self.spans.push((self.text.len(), span));
        self.text += token;
    }

    fn push_tree(&mut self, tree: TokenTree) {
        match tree {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::Brace => ("{", "}"),
                    // A `macro_rules` fragment. Only an expression needs its grouping kept.
                    Delimiter::None => match syn::parse2(group.stream()) {
                        Ok(Expr::Binary(_)) => ("(", ")"),
                        _ => ("", ""),
                    },
                };
                self.push(open, group.span_open());
                group
                    .stream()
                    .into_iter()
                    .for_each(|tree| self.push_tree(tree));
                self.push(close, group.span_close());
            }
            TokenTree::Ident(ident) => self.push(&ident.unraw().to_string(), ident.span()),
            TokenTree::Literal(literal) => self.push(&literal.to_string(), literal.span()),
            TokenTree::Punct(punct) => {
                self.push(&punct.to_string(), punct.span());
                if punct.spacing() == Spacing::Joint {
                    return;
                }
            }
        }
        self.text.push(' ');
    }

    fn locate(&self, error: SignatureError) -> Error {
        let token = self
            .spans
            .iter()
            .rfind(|(offset, _)| *offset <= error.offset);
        Error::new(
            token.map_or_else(Span::call_site, |(_, span)| *span),
            error.message,
        )
    }
}
