//! Outputs that are not plain files.

use std::os::unix::fs::{FileTypeExt, symlink};

use super::*;

#[test]
fn a_link_stays_and_its_target_gets_the_library() {
    let machine = Machine::new();
    let link = machine.place("project/out.so");
    symlink("../store/next", &link).unwrap();
    symlink("real.so", machine.place("store/next")).unwrap();
    for name in ["a", "b"] {
        machine.write("project/a.cpp", &format!("extern \"C\" void {name}() {{}}"));
        let mut built = machine.build(&kernels()).unwrap();
        built.path = machine.root.join("store/real.so");
        assert_eq!(
            (exports(&built), link.is_symlink()),
            (vec![name.to_owned()], true)
        );
    }
    fs::remove_file(&link).unwrap();
    symlink("out.so", &link).unwrap();
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["out.so", "in a circle"],
    );
}

#[test]
fn a_device_is_written_to_and_stays() {
    let machine = Machine::new();
    // Only root can make a device, and only root could replace the real one.
    let path = machine.place("project/out.so");
    let made = Command::new("mknod")
        .arg(&path)
        .args(["c", "1", "3"])
        .output();
    if !made.unwrap().status.success() {
        symlink("/dev/null", &path).unwrap();
    }
    machine.build(&kernels()).unwrap();
    assert!(fs::metadata(path).unwrap().file_type().is_char_device());
}

#[test]
fn a_pipe_gets_the_library_or_is_said_to_have_no_reader() {
    let machine = Machine::new();
    let path = machine.build(&kernels()).unwrap().path;
    let whole = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["a pipe that nothing reads"],
    );

    let mut pipe = fs::File::options()
        .read(true)
        .write(true)
        .open(&path)
        .unwrap();
    let mut read = vec![0; whole.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| std::io::Read::read_exact(&mut pipe, &mut read).unwrap());
        machine.build(&kernels()).unwrap();
    });
    assert!(read == whole && fs::metadata(path).unwrap().file_type().is_fifo());
}
