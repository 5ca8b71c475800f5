//! Finds simple declarations in C++ source.

/// Words and single symbols.
pub type Tokens<'a> = &'a [&'a str];

pub enum Item<'a> {
    Constant(Tokens<'a>),
    Enum {
        base: Tokens<'a>,
        /// Each is a name, or a name, `=` and a value.
        variants: Vec<Tokens<'a>>,
    },
    Struct {
        /// The names of a template's integers.
        parameters: Vec<&'a str>,
        fields: Vec<Field<'a>>,
    },
}

pub struct Field<'a> {
    pub name: &'a str,
    pub ty: Tokens<'a>,
    /// Those of an array, the outermost first.
    pub lengths: Vec<Tokens<'a>>,
}

/// Without comments, strings and the preprocessor's lines.
pub fn tokenize(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let unescaped = |end: char| {
            let mut ends = text.match_indices(end).map(|(at, _)| at);
            ends.find(|&at| at > 0 && !text[..at].trim_end_matches('\r').ends_with('\\'))
                .map(|at| at + 1)
        };
        let (length, is_kept) = match first {
            '/' if text.starts_with("/*") => (text.find("*/").map(|at| at + 2), false),
            '/' if text.starts_with("//") => (unescaped('\n'), false),
            '#' => (unescaped('\n'), false),
            '"' => (unescaped('"'), false),
            _ if is_word(first) => (text.find(|c| !is_word(c)), true),
            _ => (Some(first.len_utf8()), first.is_ascii_punctuation()),
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        tokens.extend(is_kept.then_some(token));
    }
    tokens
}

/// The first definition of `name`, or why it cannot be read.
pub fn find<'a>(tokens: Tokens<'a>, name: &str) -> Result<Item<'a>, String> {
    for at in (0..tokens.len()).filter(|&at| tokens[at] == name) {
        let start = tokens[..at]
            .iter()
            .rposition(|it| [";", "{", "}"].contains(it));
        let (before, after) = (&tokens[start.map_or(0, |it| it + 1)..at], &tokens[at + 1..]);
        match (before, after) {
            (["enum", "class"], [":" | "{", ..]) => {
                let base = until(after, "{");
                let variants = until(&after[base.len() + 1..], "}").split(|it| *it == ",");
                return Ok(Item::Enum {
                    base: base.get(1..).unwrap_or(&["int"]),
                    variants: variants.filter(|it| !it.is_empty()).collect(),
                });
            }
            (["struct"] | ["template", "<", .., ">", "struct"], ["{", body @ ..]) => {
                let ends = before.windows(2).filter(|it| [",", ">"].contains(&it[1]));
                let parameters = ends.map(|it| it[0]).collect();
                return fields(body).map(|fields| Item::Struct { parameters, fields });
            }
            (_, ["=", value @ ..]) if before.contains(&"constexpr") => {
                return Ok(Item::Constant(until(value, ";")));
            }
            _ => {}
        }
    }
    Err("it is no constant, `enum class` or `struct` without a base".to_owned())
}

fn until<'a>(tokens: Tokens<'a>, end: &str) -> Tokens<'a> {
    &tokens[..tokens.iter().take_while(|it| **it != end).count()]
}

/// Up to the brace that ends the struct. Functions and static members are left out.
fn fields(body: Tokens<'_>) -> Result<Vec<Field<'_>>, String> {
    let (mut all, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in body.iter().enumerate() {
        depth += i32::from(*token == "{") - i32::from(*token == "}");
        let member = &body[start..at];
        let is_field = !member.is_empty() && !member.contains(&"(") && !member.contains(&"static");
        match (*token, depth) {
            (_, -1) => break,
            (";", 0) if is_field => {
                let unread = || format!("`{}` is no plain field", member.join(" "));
                all.extend(declared(member).ok_or_else(unread)?);
            }
            (";", 0) => {}
            ("}", 0) if !is_field => {}
            _ => continue,
        }
        start = at + 1;
    }
    Ok(all)
}

/// `int64_t a, b[2][N]`
fn declared(member: Tokens<'_>) -> Option<Vec<Field<'_>>> {
    let arguments = member.iter().rposition(|it| *it == ">").unwrap_or(0);
    let first = arguments
        + member[arguments..]
            .iter()
            .take_while(|it| ![",", "["].contains(it))
            .count();
    let (ty, names) = member.split_at(first.checked_sub(1).filter(|it| *it > 0)?);
    if ty.iter().any(|it| ["*", "&", "=", "{"].contains(it)) || ty.last() == Some(&":") {
        return None;
    }
    let fields = names.split(|it| *it == ",").map(|declarator| {
        let (name, mut lengths) = (*declarator.first()?, declarator.split(|it| *it == "["));
        (lengths.next()?.len() == 1).then_some(())?;
        let lengths = lengths
            .map(|it| it.strip_suffix(&["]"]))
            .collect::<Option<_>>()?;
        Some(Field { name, ty, lengths })
    });
    fields.collect()
}
