//! Part of the build script: writes the assembly that stands in for the shim's imports from the SYCL
//! runtime, until `imports.cpp` has loaded that.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Write;

use object::read::archive::ArchiveFile;
use object::{File, Object, ObjectSymbol, SymbolKind};

/// `shim` is a static library, and `runtime` a shared one.
pub fn assembly(shim: &[u8], runtime: &[u8]) -> Result<String, Box<dyn Error>> {
    let mut wanted = BTreeSet::new();
    for member in ArchiveFile::parse(shim)?.members() {
        // The linker binds the imports of any other, such as LLVM bitcode, to the runtime itself.
        let Ok(object) = File::parse(member?.data(shim)?) else {
            continue;
        };
        for symbol in object.symbols().filter(ObjectSymbol::is_undefined) {
            wanted.insert(symbol.name()?);
        }
    }
    let mut table = String::from(
        ".section .note.GNU-stack, \"\", @progbits\n.section .data.rel.ro\n.balign 8\n\
         .globl tch_xpu_sycl_imports\n.hidden tch_xpu_sycl_imports\ntch_xpu_sycl_imports:\n",
    );
    let mut stubs = String::new();
    for symbol in File::parse(runtime)?.dynamic_symbols() {
        let name = symbol.name()?;
        if symbol.is_undefined() || !wanted.remove(name) {
            continue;
        }
        let (place, bytes) = match symbol.kind() {
            SymbolKind::Text => (format!(".Lslot{name}"), 0),
            // Such as the description of a type, which is only read.
            _ => (name.to_owned(), symbol.size()),
        };
        writeln!(table, ".quad .Lname{name}, {place}, {bytes}")?;
        writeln!(stubs, ".globl {name}\n.hidden {name}")?;
        writeln!(stubs, ".section .rodata\n.Lname{name}: .asciz \"{name}\"")?;
        writeln!(stubs, ".bss\n.balign 16\n{place}: .zero {}", bytes.max(8))?;
        if bytes == 0 {
            writeln!(
                stubs,
                ".text\n.type {name}, @function\n{name}: jmp *{place}(%rip)"
            )?;
        }
    }
    Ok(table + ".quad 0, 0, 0\n" + &stubs)
}
