//! A failure names its cause, and little else.

use super::*;

#[test]
fn a_compile_error_has_no_command_line() {
    let machine = Machine::new();
    machine.write("project/a.cpp", "#error unfinished");
    let message = machine.build(&kernels()).unwrap_err().to_string();
    assert_has(&message, &["unfinished", "compiling a.cpp (gpu) failed"]);
    assert!(!message.contains("-std="), "{message}");
}

#[test]
fn a_source_in_utf16_is_named_as_such() {
    let machine = Machine::new();
    for (mark, bytes) in [
        ("\u{feff}", u16::to_le_bytes as fn(_) -> _),
        ("\u{feff}", u16::to_be_bytes),
        ("", u16::to_le_bytes),
    ] {
        let text = format!("{mark}extern \"C\" void a() {{}}");
        let text = Vec::from_iter(text.encode_utf16().flat_map(bytes));
        fs::write(machine.place("project/a.cpp"), text).unwrap();
        assert_has(
            machine.build(&kernels()).unwrap_err(),
            &["a.cpp is UTF-16", "UTF-8"],
        );
    }
}

#[test]
fn a_library_without_a_dispatcher_is_refused() {
    let machine = Machine::new();
    for source in [
        "",
        "void mangled(void*) {}",
        "extern \"C\" { int data; static void f() {} }",
    ] {
        machine.write("project/a.cpp", source);
        assert_has(
            machine.build(&kernels()).unwrap_err(),
            &["exports no `extern \"C\"` function"],
        );
        assert!(!machine.root.join("project/out.so").exists());
    }
}

#[test]
fn a_full_cache_is_named_whether_or_not_the_compiler_says_so() {
    let mut machine = Machine::new();
    machine.env.set("FAKE_HOOK", "hook");
    // Every write to that device finds no space.
    for hook in [
        "ln -s /dev/full \"$TMPDIR/probe\"; exit 1",
        "LC_ALL=C cat hook >/dev/full",
    ] {
        machine.write("project/hook", hook);
        assert_has(
            machine.build(&kernels()).unwrap_err(),
            &["cache/build-1 is full", "TCH_XPU_CACHE"],
        );
    }
}
