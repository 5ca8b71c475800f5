//! What must neither kill the process nor keep it from ending.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tch_xpu::checked::Checks;
use tch_xpu::{Library, Result, Xpu};
use tch_xpu_abi::library::seal;
use tch_xpu_build::Kernels;

use crate::support::{alone, assert_error, build, child, is_child, on, source, succeed, values};

fn stuck() -> PathBuf {
    let mut kernels = Kernels::new("stuck");
    build(
        "stuck",
        kernels.file(source("stuck")).targets(["cpu"]).check(true),
    )
}

fn open(xpu: &Xpu, path: &Path) -> Result<Library> {
    // SAFETY: the tests' own libraries.
    unsafe { Library::open(xpu, path) }
}

/// Launches a kernel of stuck.cpp, and gives what it wrote everywhere.
fn launch(library: &Library, name: &str, how: i32) -> Result<i32> {
    let signature = library.manifest().iter().find(|it| it.name() == name);
    // SAFETY: it is the library's own signature.
    let kernel = unsafe { library.kernel(&signature.unwrap().to_string()) }?;
    let mut y = on(library.xpu(), &[0; 4096]);
    kernel.launch(&[(&mut y).into(), how.into()])?;
    let y = values::<i32>(&y);
    assert_eq!(y, [y[0]; 4096]);
    Ok(y[0])
}

fn cpu() -> Xpu {
    Xpu::cpu().unwrap()
}

#[test]
fn a_trap_of_any_kind_fails_only_its_launch() {
    for xpu in [cpu(), cpu().checked(Checks::default())] {
        let library = open(&xpu, &stuck()).unwrap();
        for (name, how, cause) in [
            ("least_by_minus_one", 1, "INT_MIN / -1"),
            ("least_by_minus_one", 2, "INT_MIN / -1"),
            ("trap", 1, "a trap"),
            ("deep", 1, "private memory"),
        ] {
            assert_error(launch(&library, name, how), &[name, cause]);
            assert_eq!(launch(&library, name, 0).unwrap(), 1, "{name}");
        }
    }
    let library = open(&cpu(), &stuck()).unwrap();
    assert_error(launch(&library, "wild_write", 1), &["without memory"]);
    assert_eq!(launch(&library, "wild_write", 0).unwrap(), 1);
}

#[test]
fn a_crash_outside_a_kernel_still_reaches_the_programs_own_handler() {
    fn deeper(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 512]);
        if depth == u64::MAX {
            0
        } else {
            deeper(depth + 1) + frame[1]
        }
    }
    let library = open(&cpu(), &stuck()).unwrap();
    if is_child() {
        launch(&library, "trap", 1).unwrap_err();
        unreachable!("{}", deeper(0));
    }
    let output = child().output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed its stack"));
}

#[test]
fn a_fork_exits_with_its_status_and_runs_its_handlers() {
    extern "C" fn farewell() {
        // SAFETY: it is a C string. Only `exit` flushes it, since the output is a pipe.
        unsafe { libc::printf(c"farewell".as_ptr()) };
    }
    let library = open(&cpu(), &stuck()).unwrap();
    if !is_child() {
        return assert_eq!(succeed(&mut child()).0.matches("farewell").count(), 2);
    }
    launch(&library, "trap", 0).unwrap();
    let mut status = 0;
    // SAFETY: the only other threads are idle, and the fork never returns.
    unsafe {
        libc::atexit(farewell);
        if libc::fork() == 0 {
            libc::alarm(60);
            libc::exit(7);
        }
        libc::wait(&mut status);
    }
    assert_eq!(std::process::ExitStatus::from_raw(status).code(), Some(7));
}

#[test]
fn exit_does_not_wait_for_another_threads_endless_kernel() {
    let library = open(&cpu(), &stuck()).unwrap();
    alone(|| {
        for how in [1, 2] {
            let library = library.clone();
            std::thread::spawn(move || {
                std::process::exit(launch(&library, "endless", how).map_or(2, |_| 3))
            });
        }
        std::thread::sleep(Duration::from_millis(300));
        // SAFETY: it only ends a process that hangs.
        unsafe { libc::alarm(60) };
    });
}

/// twin.cpp, with `value` for what its kernel writes.
fn writing(value: i32) -> Vec<u8> {
    const MARK: i32 = 0x5eed_c0de;
    let mut kernels = Kernels::new("twin");
    kernels.file(source("twin")).define("VALUE", "0x5eedc0de");
    let mut bytes = fs::read(build("twin-marked", kernels.targets(["cpu"]))).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, &MARK.to_le_bytes())) {
        bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }
    seal(&mut bytes).unwrap();
    bytes
}

fn written(library: &Library) -> i32 {
    // SAFETY: that of twin.cpp.
    let kernel = unsafe { library.kernel("write_value(out: Out<i32, [1]>, queue)") }.unwrap();
    let mut out = on(library.xpu(), &[-1]);
    kernel.launch(&[(&mut out).into()]).unwrap();
    values(&out)[0]
}

#[test]
fn a_loaded_file_may_be_overwritten_emptied_or_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link, other] = ["a.so", "b.so", "c.so"].map(|name| folder.path().join(name));
    let load = |path: &Path, value| {
        fs::write(path, writing(value)).unwrap();
        open(&cpu(), path).unwrap()
    };
    let mut libraries = vec![load(&path, -10), load(&path, -11)];
    fs::hard_link(&path, &link).unwrap();
    libraries.push(load(&link, -12));
    fs::write(&path, "").unwrap();
    [path, link]
        .iter()
        .for_each(|it| fs::remove_file(it).unwrap());
    // A file system gives a new file the inode that was freed last.
    libraries.push(load(&other, -13));
    assert_eq!(
        Vec::from_iter(libraries.iter().map(written)),
        [-10, -11, -12, -13]
    );
}

#[test]
fn a_damaged_page_is_refused_unless_nothing_loads_it() {
    let whole = writing(5);
    let mut refused = 0;
    for (start, fill) in (0..whole.len())
        .step_by(4096)
        .flat_map(|at| [(at, 0), (at, 0xa5)])
    {
        let mut bytes = whole.clone();
        bytes[start..whole.len().min(start + 4096)].fill(fill);
        // SAFETY: that is what this tests.
        match unsafe { Library::from_bytes(&cpu(), "damaged", &bytes) } {
            Ok(library) => assert_eq!(written(&library), 5),
            Err(error) => refused += usize::from(error.to_string().contains("checksum")),
        }
    }
    assert!(refused > whole.len() / 4096, "{refused}");
}

#[test]
fn a_thousand_reloads_add_no_thread_and_little_memory() {
    const RELOADS: i32 = 1000;
    // A memory file counts in full, whether or not its pages are mapped.
    let size = writing(0).len();
    alone(|| {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let state = || {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let private = status
                .split("RssAnon:")
                .nth(1)
                .unwrap()
                .split_whitespace()
                .next();
            let maps = fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count();
            let bytes = private.unwrap().parse::<usize>().unwrap() << 10;
            [
                count("/proc/self/task"),
                count("/proc/self/fd"),
                maps,
                bytes,
            ]
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let reload = |value| {
            fs::write(&file, writing(value)).unwrap();
            assert_eq!(written(&open(&cpu(), file.path()).unwrap()), value);
        };
        reload(0);
        let before = state();
        (1..=RELOADS).for_each(reload);
        // Another image, with many stacks on every thread.
        launch(&open(&cpu(), &stuck()).unwrap(), "deep", 0).unwrap();
        let after = state();
        let [threads, files, maps, bytes] =
            [0, 1, 2, 3].map(|at| after[at].saturating_sub(before[at]));
        let each = bytes / RELOADS as usize + size;
        println!("{threads} threads, {files} files, {maps} mappings, {each} bytes each");
        assert!(threads == 0 && files <= 64 && maps < 8 * RELOADS as usize && each < 1_000_000);
    });
}

#[test]
fn a_selector_that_hides_the_cpu_is_named() {
    if is_child() {
        let error = Xpu::cpu().unwrap_err().to_string();
        return assert!(
            error.contains("hides SYCL's CPU") && !error.contains("install"),
            "{error}"
        );
    }
    for selector in ["level_zero:0", "*:gpu", "!opencl:*", "opencl:*;!*:cpu"] {
        let (report, _) = succeed(child().env("ONEAPI_DEVICE_SELECTOR", selector));
        assert!(report.contains("1 passed"), "{report}");
    }
}
