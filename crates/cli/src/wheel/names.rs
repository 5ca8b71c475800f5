//! Which names Python and torch can take.

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// What the generated module uses, and what torch's schemas and namespaces keep for themselves.
const TAKEN: &str = "ArgumentError DeviceError Ellipsis Error Fault KernelError LoadError NoneType \
    Sampled SignatureError annotations bool float int library name str torch tuple";

/// `torch.compile` passes an operator's arguments by name, to functions with these parameters.
const TAKEN_IN_SCHEMAS: &str = "ctx dispatch_key mode self";

/// Packages that a wheel needs, and namespaces of `torch.ops` that are torch's.
const TAKEN_MODULES: &str = "aten higher_order math pathlib prim prims tch_xpu torch";

fn is_among(name: &str, words: &str) -> bool {
    words.split_whitespace().any(|word| word == name)
}

pub fn is_module(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_among(name, KEYWORDS)
        && !is_among(name, TAKEN_MODULES)
}

/// Whether it has the form `a.b.c` of an import.
pub fn is_dotted(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part
                .chars()
                .all(|c| c.is_alphabetic() || c.is_ascii_digit() || c == '_')
            && !is_among(part, KEYWORDS)
    })
}

/// C identifiers as distinct Python ones. Most stay as they are; `lambda` becomes `lambda_`. None
/// starts with an underscore, which is left to the generated code.
pub fn for_python<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    distinct(names, "")
}

/// The parameters of a function, as its operator has them.
pub fn for_schema(names: &[String]) -> Vec<String> {
    distinct(names.iter().map(String::as_str), TAKEN_IN_SCHEMAS)
}

fn distinct<'a>(names: impl Iterator<Item = &'a str> + Clone, also_taken: &str) -> Vec<String> {
    let is_free = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && ![KEYWORDS, TAKEN, also_taken]
                .iter()
                .any(|words| is_among(name, words))
    };
    let mut chosen: Vec<String> = Vec::new();
    for name in names.clone() {
        let mut new = name.trim_start_matches('_').to_owned();
        if !new.starts_with(|c: char| c.is_ascii_alphabetic()) {
            new.insert(0, 'x');
        }
        let is_anothers = |new: &str| new != name && names.clone().any(|other| other == new);
        while !is_free(&new) || chosen.contains(&new) || is_anothers(&new) {
            new.push('_');
        }
        chosen.push(new);
    }
    chosen
}

/// A string literal, for Python and for TOML: both read JSON's escapes.
pub fn literal(text: impl ToString) -> String {
    serde_json::json!(text.to_string()).to_string()
}

pub fn truth(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn renamed_names_leave_the_others_alone() {
        let names = ["in", "in_", "_x", "x", "_1", "torch", "device", "device"];
        let renamed = [
            "in__", "in_", "x_", "x", "x1", "torch_", "device", "device_",
        ];
        assert_eq!(super::for_python(names.into_iter()), renamed);
    }
}
