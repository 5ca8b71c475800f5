//! `dist` on a small made-up stack, with the system's loader as the judge. `tests/new-crate.sh` gathers
//! a real program.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

/// Calls `value` of a library that it opens.
const OPEN: &str = r#"#include <dlfcn.h>
#include <cstdio>
static int value_of(const char* name) {
  void* library = dlopen(name, RTLD_NOW);
  if (!library) return puts(dlerror()), -1;
  return reinterpret_cast<int (*)()>(dlsym(library, "value"))();
}
"#;

/// Like ours, it opens libsycl by name and holds kernel libraries, here for two runtimes.
const PROGRAM: &str = r#"#include <sys/mman.h>
#include <unistd.h>
asm(".section .rodata\n.byte 0\nbegin: .incbin \"other/libkernels.so\"\nend:\n"
    ".incbin \"other/libnewer.so\"\n.text");
extern "C" const char begin[], end[];
extern "C" int count(), count_again();
int main(int, char** arguments) {
  int file = memfd_create("kernels", 0), runtime = value_of("libsycl.so.8");
  if (write(file, begin, end - begin) < 0) return 1;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  count();
  printf("%d %d %d %d", runtime, value_of(path), count_again(), arguments[1] ? value_of(arguments[1]) : 0);
}
"#;

struct Stack(tempfile::TempDir);

impl Stack {
    fn new() -> Self {
        let stack = Self(folder());
        let value = |body: &str| format!("extern \"C\" int value() {{ return {body}; }}");
        let named = |name: &str, body: &str| value(body).replace("value()", &format!("{name}()"));
        let calling =
            |name: &str| format!("extern \"C\" int {name}();") + &value(&format!("{name}()"));
        let run_path = |dir| {
            format!(
                "-Wl,--enable-new-dtags,-rpath,{}",
                stack.path(dir).display()
            )
        };
        let [own, other] = ["built/lib", "built/other"].map(run_path);

        stack.library("other/libumf.so.1", &named("umf", "8"), &[]);
        let adapter = ["other/libumf.so.1", &other];
        stack.library("lib/libur_adapter_opencl.so.0", &calling("umf"), &adapter);
        let loader = named("ur", r#"value_of("libur_adapter_opencl.so.0")"#);
        let beside = "-Wl,-rpath,$ORIGIN";
        stack.library("lib/libur_loader.so.0", &loader, &[beside]);
        let runtime = ["lib/libur_loader.so.0", beside];
        stack.library("lib/libsycl.so.8", &calling("ur"), &runtime);
        stack.library("lib/intel-ocl-cpu/libintelocl.so", "", &[]);
        fs::write(stack.path("built/lib/intel-ocl-cpu/cl.cfg"), "").unwrap();
        stack.library("lib/libunused.so", "", &[]);

        stack.library("lib/libmath.so", &named("math", "5"), &[]);
        let kernels = ["lib/libsycl.so.8", "lib/libmath.so"];
        stack.library("other/libkernels.so", &calling("math"), &kernels);
        stack.library("other/libsycl.so.9", "", &[]);
        stack.library("other/libnewer.so", "", &["other/libsycl.so.9"]);
        stack.library("other/libplugin.so", &calling("umf"), &adapter);

        // One file under two names, as conda's BLAS is. The second finds the first's count.
        let counter = "static int n; extern \"C\" int count() { return ++n; }";
        stack.library("lib/libblas.so", counter, &[]);
        symlink("libblas.so", stack.path("built/lib/liblapack.so")).unwrap();
        let again = r#"extern "C" int count_again() {
            return reinterpret_cast<int (*)()>(dlsym(dlopen("liblapack.so", RTLD_NOW), "count"))(); }"#;
        stack.library("other/liblapack.so", "", &[]);
        let torch = ["other/liblapack.so", beside];
        stack.library("lib/libtorch_cpu.so", again, &torch);
        stack.library("lib/libtorch_xpu.so", "", &[]);

        let program = ["lib/libblas.so", "lib/libtorch_cpu.so", &own];
        stack.compile("my program", PROGRAM, &program);
        stack
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn library(&self, name: &str, source: &str, flags: &[&str]) {
        let soname = format!("-Wl,-soname,{}", name.rsplit('/').next().unwrap());
        self.compile(
            name,
            source,
            &[&["-shared", "-fPIC", &soname], flags].concat(),
        );
    }

    fn compile(&self, name: &str, source: &str, flags: &[&str]) {
        let built = self.path("built");
        fs::create_dir_all(built.join(name).parent().unwrap()).unwrap();
        fs::write(built.join("a.cpp"), format!("{OPEN}{source}")).unwrap();
        let mut compiler = Command::new("g++");
        compiler
            .current_dir(built)
            .args(["a.cpp", "-ldl", "-o", name]);
        exits(0, compiler.arg("-Wl,--no-as-needed").args(flags));
    }

    fn dist(&self, code: i32, arguments: &[&str]) -> Run {
        let mut command = tch_xpu("dist");
        command.current_dir(&self.0).env_clear();
        exits(code, command.args(arguments))
    }
}

#[test]
fn the_folder_runs_from_elsewhere_with_its_origin_gone() {
    let stack = Stack::new();
    let before = fs::read(stack.path("built/my program")).unwrap();
    let with = "--with=built/other/libplugin.so";
    let run = stack.dist(0, &["built/my program", "-o", "out/a", with]);
    assert_eq!(run.err, "");
    assert_has(&run.out, &["out/a/bin/my program", "glibc 2.", "libstdc++"]);
    assert_eq!(fs::read(stack.path("built/my program")).unwrap(), before);
    let has = |name: &str| stack.path("out/a/lib").join(name).exists();
    assert!(
        ["libtorch_xpu.so", "libintelocl.so", "cl.cfg"]
            .into_iter()
            .all(has)
    );
    assert!(
        !["libunused.so", "libsycl.so.9", "libc.so.6"]
            .into_iter()
            .any(has)
    );

    // What is left in the old places, or is on the library path, would give other numbers.
    fs::remove_dir_all(stack.path("built")).unwrap();
    let decoy = r#"extern "C" int value() { return 0; } extern "C" int umf() { return 0; }"#;
    stack.library("lib/libsycl.so.8", decoy, &[]);
    stack.library("other/libumf.so.1", decoy, &[]);
    fs::rename(stack.path("out/a"), stack.path("moved")).unwrap();
    // A gathered program can be gathered again.
    stack.dist(0, &["moved/bin/my program", "-o", "again"]);
    for (dir, plugin, wanted) in [
        ("moved", Some("libplugin.so"), "8 5 2 8"),
        ("again", None, "8 5 2 0"),
    ] {
        let mut program = Command::new(stack.path(dir).join("bin/my program"));
        program.env_clear().current_dir("/").args(plugin);
        program.env("LD_LIBRARY_PATH", stack.path("built/lib"));
        assert_eq!(exits(0, &mut program).out, wanted);
    }
}

#[test]
fn refusals_touch_nothing() {
    let stack = Stack::new();
    stack.compile("plain", "int main() {}", &[]);
    let program = "built/my program";
    let whole = fs::read(stack.path(program)).unwrap();
    fs::write(stack.path("built/cut"), &whole[..whole.len() / 2]).unwrap();
    for (arguments, reason) in [
        (&[program, "-o", "built"][..], "not an empty folder"),
        (&[program, "-o", program], "not an empty folder"),
        (&["absent", "-o", "out"], "cannot read absent"),
        (&["built", "-o", "out"], "not a file"),
        (&["built/a.cpp", "-o", "out"], "wanted an ELF file"),
        (&["built/cut", "-o", "out"], "cannot be gathered"),
        (&["built/lib/libmath.so", "-o", "out"], "wanted a program"),
        (&["built/plain", "-o", "out"], "run_path()"),
        (&[program, "-o", "out", "--with=built/a.cpp"], "an ELF file"),
        (
            &[program, "-o", "out", "--with=built/other/libsycl.so.8"],
            "no such file",
        ),
    ] {
        assert_has(&stack.dist(1, arguments).err, &[reason]);
    }
    fs::remove_file(stack.path("built/lib/libmath.so")).unwrap();
    let error = stack.dist(1, &[program, "-o", "out"]).err;
    assert_has(&error, &["a kernel library", "libmath.so", "built/lib"]);
    assert_eq!(fs::read_dir(&stack.0).unwrap().count(), 1);
    assert_eq!(fs::read(stack.path(program)).unwrap(), whole);
}

#[test]
fn what_the_program_starts_without_is_a_warning() {
    let stack = Stack::new();
    fs::remove_file(stack.path("built/other/libumf.so.1")).unwrap();
    fs::remove_dir_all(stack.path("built/lib/intel-ocl-cpu")).unwrap();
    let error = stack.dist(0, &["built/my program", "-o", "out"]).err;
    let lacks = ["opencl.so.0 will not load", "libumf.so.1", "no libintelocl"];
    assert_has(&error, &lacks);
}
