//! The headers of SYCL, of ours and of the standard library that a source includes before it says
//! anything else. They mean the same in every such source, and so can be precompiled.

use std::fs;
use std::path::Path;

/// Their `#include` lines, if SYCL's are among them.
pub(super) fn of(source: &Path) -> Option<String> {
    let mut names = Vec::new();
    collect(source, 4, &mut names);
    let has_sycl = names.iter().any(|name| name.contains('/'));
    has_sycl.then(|| String::from_iter(names.iter().map(|name| format!("#include <{name}>\n"))))
}

/// It follows a first header of the user's, to this depth.
fn collect(file: &Path, depth: u32, names: &mut Vec<String>) -> Option<()> {
    let bytes = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let mut rest = text.trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_start();
        if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/")?.1;
        } else if rest.starts_with("//") {
            let (line, after) = rest.split_once('\n')?;
            rest = Some(after).filter(|_| !line.trim_end().ends_with('\\'))?;
        } else if let Some(after) = rest.strip_prefix("#pragma once") {
            rest = after;
        } else {
            let named = rest
                .strip_prefix('#')?
                .trim_start()
                .strip_prefix("include")?;
            if let Some(own) = named.trim_start().strip_prefix('"') {
                let header = file.with_file_name(own.split_once('"')?.0);
                return collect(&header, depth.checked_sub(1)?, names);
            }
            let (name, after) = named.trim_start().strip_prefix('<')?.split_once('>')?;
            let is_standard = name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
            if !is_standard && !name.starts_with("sycl/") && !name.starts_with("tch_xpu/") {
                return None;
            }
            names.push(name.to_owned());
            rest = after;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_ends_at_whatever_could_change_a_header() {
        let dir = tempfile::tempdir().unwrap();
        let of = |text: &str| {
            std::fs::write(dir.path().join("k.cpp"), text).unwrap();
            super::of(&dir.path().join("k.cpp"))
        };
        let sycl = "#include <sycl/sycl.hpp>\n";
        let own = format!("#pragma once\n{sycl}#define A\n");
        std::fs::write(dir.path().join("own.hpp"), own).unwrap();
        for same in [
            "\u{feff}// é\r\n/* a\r\n*/ # include<sycl/sycl.hpp> // b\r\nint a;",
            "#include \"own.hpp\"\n#include <vector>\n",
            "#include <sycl/sycl.hpp>\n#include <table.inc>\n#include <vector>\n",
        ] {
            assert_eq!(of(same).as_deref(), Some(sycl), "{same}");
        }
        for before in [
            "#define NDEBUG\n",
            "// a \\\n",
            "#if 0\n",
            "#include \"k.cpp\"\n",
        ] {
            assert_eq!(of(&format!("#include <vector>\n{before}{sycl}")), None);
        }
    }
}
