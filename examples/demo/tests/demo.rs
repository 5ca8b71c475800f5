//! The demo works when moved, and its executable holds real GPU machine code.

use std::process::Command;

use tch_xpu::Xpu;

#[test]
fn it_runs_when_moved_and_says_where() {
    let folder = tempfile::tempdir().unwrap();
    let moved = folder.path().join("moved");
    std::fs::copy(env!("CARGO_BIN_EXE_tch-xpu-demo"), &moved).unwrap();
    let output = Command::new(moved).current_dir(&folder).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    // It fails if a result is further from torch's than f16 rounding explains.
    assert!(
        output.status.success(),
        "{stdout}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert!(
        stdout.starts_with(&format!("device: {}\n", Xpu::auto().unwrap())),
        "{stdout}"
    );
    assert_eq!(stdout.matches("error against torch").count(), 2, "{stdout}");
}
