//! Edits of a C++ header that find their place by name, whatever its layout, comments and arguments.

use std::collections::BTreeSet;
use std::ops::Range;

/// Every definition of a function or class with this name.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Function(&'static str),
    Class(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) enum Edit {
    /// Puts code first in the body.
    Begin(Scope, &'static str),
    /// Replaces the body.
    Body(Scope, &'static str),
    /// Replaces each statement of the body that has all of these names.
    Statement(Scope, &'static [&'static str], &'static str),
    /// Replaces a name in the body.
    Rename(Scope, &'static str, &'static str),
    /// Renames whatever begins so, since the executor has its own.
    Displace(&'static str),
    /// The same, for just the names that the executor defines. The others keep Intel's declarations,
    /// and so are left undefined.
    DisplaceModelled(&'static str),
    Prepend(&'static str),
    Append(&'static str),
}

impl Edit {
    /// The edited text, or `None` if it has no place for this edit.
    pub fn apply(&self, text: &str, modelled: &BTreeSet<&str>) -> Option<String> {
        let displace = |wanted: &dyn Fn(&str) -> bool| {
            let starts = words(text).filter(|word| wanted(word));
            let starts = starts.map(|word| span(text, word).start);
            splice(text, starts.map(|at| at..at).collect(), "__displaced")
        };
        let (scope, new) = match *self {
            Self::Prepend(lines) => return Some(format!("{lines}\n{text}")),
            Self::Append(lines) => return Some(format!("{text}\n{lines}\n")),
            Self::Displace(prefix) => return displace(&|word| word.starts_with(prefix)),
            Self::DisplaceModelled(prefix) => {
                // The bare prefix is in a macro that pastes names together.
                let is_ours = |word: &str| word == prefix || modelled.contains(word);
                return displace(&|word| word.starts_with(prefix) && is_ours(word));
            }
            Self::Begin(scope, new)
            | Self::Body(scope, new)
            | Self::Statement(scope, _, new)
            | Self::Rename(scope, _, new) => (scope, new),
        };
        let tokens = tokens(text);
        let mut places = Vec::new();
        for body in scope.bodies(&tokens) {
            let inside = span(text, body[0]).end..span(text, body[body.len() - 1]).start;
            match *self {
                Self::Begin(..) => places.push(inside.start..inside.start),
                Self::Statement(_, names, _) => {
                    // Braces inside parentheses end no statement.
                    let mut depth = 0;
                    let all = body.split_inclusive(|&token| {
                        depth = if token == ";" {
                            0
                        } else {
                            depth + nesting(token)
                        };
                        depth <= 0 && matches!(token, ";" | "{" | "}")
                    });
                    let named = all.filter(|s| names.iter().all(|name| s.contains(name)));
                    for statement in named {
                        let is_whole = statement.iter().map(|it| nesting(it)).sum::<i32>() == 0;
                        let end = statement.last().filter(|&&last| last == ";" && is_whole)?;
                        places.push(span(text, statement[0]).start..span(text, end).end);
                    }
                }
                Self::Rename(_, old, _) => {
                    let uses = body.iter().filter(|&&token| token == old);
                    places.extend(uses.map(|token| span(text, token)));
                }
                _ => places.push(inside),
            }
        }
        splice(text, places, new)
    }

    /// What it looks for.
    pub fn name(&self) -> &'static str {
        match *self {
            Self::Begin(scope, _)
            | Self::Body(scope, _)
            | Self::Statement(scope, ..)
            | Self::Rename(scope, ..) => match scope {
                Scope::Function(name) | Scope::Class(name) => name,
            },
            Self::Displace(name)
            | Self::DisplaceModelled(name)
            | Self::Prepend(name)
            | Self::Append(name) => name,
        }
    }
}

impl Scope {
    /// The tokens of each definition, from its `{` to its `}`.
    fn bodies<'t, 'a>(self, all: &'t [&'a str]) -> Vec<&'t [&'a str]> {
        let mut bodies = Vec::new();
        let (Self::Function(name) | Self::Class(name)) = self;
        let name = tokens(name);
        let mut rest = all;
        while let [first, after @ ..] = rest {
            let body = match self {
                Self::Function(_) => rest.strip_prefix(&*name).and_then(function_body),
                Self::Class(_) if matches!(*first, "class" | "struct") => {
                    after.strip_prefix(&*name).and_then(class_body)
                }
                Self::Class(_) => None,
            };
            rest = body.map_or(after, |(_, after)| after);
            bodies.extend(body.map(|(body, _)| body));
        }
        bodies
    }
}

/// Some tokens, and those after them.
type Split<'t, 'a> = (&'t [&'a str], &'t [&'a str]);

/// After its name, a definition has parameters, qualifiers and a body. A call has something else.
fn function_body<'t, 'a>(after_name: &'t [&'a str]) -> Option<Split<'t, 'a>> {
    let (_, mut rest) = bracketed(after_name, "(", ")")?;
    loop {
        rest = match *rest.first()? {
            "(" => bracketed(rest, "(", ")")?.1,
            token if token == "&" || token.starts_with(is_word) => &rest[1..],
            _ => return bracketed(rest, "{", "}"),
        };
    }
}

fn class_body<'t, 'a>(after_name: &'t [&'a str]) -> Option<Split<'t, 'a>> {
    let head = after_name.iter().position(|t| matches!(*t, "{" | ";"))?;
    bracketed(&after_name[head..], "{", "}")
}

/// Splits after the bracket that closes the first token, which must be `open`.
fn bracketed<'t, 'a>(tokens: &'t [&'a str], open: &str, close: &str) -> Option<Split<'t, 'a>> {
    tokens.first().filter(|&&first| first == open)?;
    let mut depth = 0;
    let last = tokens.iter().position(|&token| {
        depth += i32::from(token == open) - i32::from(token == close);
        depth == 0
    })?;
    Some(tokens.split_at(last + 1))
}

fn nesting(token: &str) -> i32 {
    i32::from(token == "(") - i32::from(token == ")")
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The names and numbers of a text, in its directives too, but not after `//`.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    code.flat_map(|code| code.split(|c| !is_word(c)))
        .filter(|word| !word.is_empty())
}

/// The words and punctuation marks of C++, without comments, literal text and directives. All
/// branches of an `#if` are kept.
fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        // The length up to and with `end`, where no backslash escapes it.
        let up_to = |end: char| {
            let mut escaped = false;
            let found = rest.char_indices().skip(1).find(|&(_, c)| {
                let ends = c == end && !escaped;
                escaped = if c == '\r' {
                    escaped
                } else {
                    c == '\\' && !escaped
                };
                ends
            });
            found.map_or(rest.len(), |(at, _)| at + 1)
        };
        let (length, kept) = match first {
            '/' if rest.starts_with("//") => (up_to('\n'), false),
            '/' if rest.starts_with("/*") => (rest.find("*/").map_or(rest.len(), |e| e + 2), false),
            '#' => (up_to('\n'), false),
            '"' | '\'' => (up_to(first), false),
            _ if is_word(first) => {
                // 1'000 is one number.
                let ends = |c| !(is_word(c) || c == '\'' && first.is_ascii_digit());
                (rest.find(ends).unwrap_or(rest.len()), true)
            }
            _ => (first.len_utf8(), true),
        };
        tokens.extend(kept.then(|| &rest[..length]));
        rest = rest[length..].trim_start();
    }
    tokens
}

/// Where `part`, which is a slice of `text`, lies in it.
fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Puts `new` in each of the places, which are in order. There must be one.
fn splice(text: &str, places: Vec<Range<usize>>, new: &str) -> Option<String> {
    places.first()?;
    let (mut edited, mut done) = (String::new(), 0);
    for place in places {
        edited.extend([&text[done..place.start], new]);
        done = place.end;
    }
    Some(edited + &text[done..])
}

#[cfg(test)]
mod tests {
    use super::Edit::*;
    use super::Scope::*;
    use super::*;

    fn edited(edit: Edit, text: &str) -> Option<String> {
        edit.apply(text, &BTreeSet::from(["__esimd_abs"]))
    }

    #[test]
    fn only_a_definition_is_a_place() {
        let others = "void f(int); /* f() {} */ // f() {}\n#define M \\\r\n f() {}\n\
                      int g() { if (f(1'000)) { p(\"\\\"f() {}\", '}'); } return f(2) + T{}; }\n";
        let edit = Body(Function("f"), "new;");
        assert_eq!(edited(edit, others), None);
        let text = format!("{others}void f(int a = g()) const & noexcept(true) {{ {{ old; }} }}");
        assert_eq!(
            edited(edit, &text),
            Some(text.replace(" { old; } ", "new;"))
        );
    }

    #[test]
    fn a_statement_is_known_by_its_names_in_any_layout() {
        let edit = Statement(Function("operator[]"), &["Wrap", "Kernel"], "new;");
        for statement in [
            "Wrap(Kernel);",
            "Wrap(Kernel, T{});",
            "d::Wrap<A,\n B>::go(this, /* ; */ Kernel);",
        ] {
            let text = |middle: &str| {
                format!(
                    "void g() {{ Wrap(Kernel); }} T operator [](int) {{ Wrap(Other);\n#if A\n{middle}\n#endif\n}}"
                )
            };
            assert_eq!(edited(edit, &text(statement)), Some(text("new;")));
            assert_eq!(edited(edit, &text("Wrap(Kernels);")), None);
            assert_eq!(edited(edit, &text("run([] { Wrap(Kernel); });")), None);
        }
    }

    #[test]
    fn every_definition_of_a_class_is_edited() {
        let text = "class C; class C : B { C() : a{1} {} }; struct C<int> { a }; a";
        assert_eq!(
            edited(Begin(Class("C"), "!"), text).unwrap(),
            "class C; class C : B {! C() : a{1} {} }; struct C<int> {! a }; a"
        );
        assert_eq!(
            edited(Rename(Class("C"), "a", "b"), text).unwrap(),
            "class C; class C : B { C() : b{1} {} }; struct C<int> { b }; a"
        );
    }

    #[test]
    fn an_intrinsic_that_is_not_modelled_keeps_its_name() {
        let text = "#define A(x) __esimd_##x\n__esimd_abs(__esimd_new<T>(), x__esimd_abs)";
        assert_eq!(
            edited(DisplaceModelled("__esimd_"), text).unwrap(),
            "#define A(x) __displaced__esimd_##x\n__displaced__esimd_abs(__esimd_new<T>(), x__esimd_abs)"
        );
        assert_eq!(edited(Displace("__spirv_"), text), None);
    }
}
