//! The SYCL runtime's compiler, `libsycl-jit`, called as `libsycl` calls it.
//!
//! SYCL's own interface hands out neither the SPIR-V nor its metadata, so nothing that it compiles
//! could be stored. This one is private, and differs between releases: the structs below are those
//! of `RTC.h` in oneAPI 2025.3 for Linux, and no other release is called.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use tch_xpu_abi::library::ToolVersion;
use tch_xpu_abi::syclbin::{Module, Properties, Value};

use super::driver::function;

const FORMAT_SPIRV: u32 = 2;
/// clang counts on the 8 MiB of a main thread, and Rust's other threads have 2.
const STACK_BYTES: usize = 64 << 20;

#[repr(C)]
struct List<T>(*const T, usize);

/// Null stands for no text.
#[repr(transparent)]
struct Text(*const c_char);

#[repr(C)]
struct File {
    path: Text,
    contents: Text,
}

#[repr(C)]
struct Property {
    name: Text,
    is_int: bool,
    int: u32,
    bytes: List<u8>,
}

#[repr(C)]
struct PropertySet {
    name: Text,
    values: List<Property>,
}

#[repr(C)]
struct Image {
    format: u32,
    address_bits: u64,
    code: List<u8>,
    symbols: List<Text>,
    properties: List<PropertySet>,
}

/// Its lists and texts, a few kilobytes, belong to the library's allocator and are never freed.
#[repr(C)]
struct Outcome {
    error: i32,
    images: List<Image>,
    driver_options: Text,
    ir: List<u8>,
    log: Text,
}

type Compile = unsafe extern "C" fn(File, List<File>, List<Text>, List<u8>, bool, u32) -> Outcome;
type Destroy = unsafe extern "C" fn(*const u8);

impl<T> List<T> {
    fn of(items: &[T]) -> Self {
        Self(items.as_ptr(), items.len())
    }

    fn items(&self) -> &[T] {
        match self.1 {
            0 => &[],
            // SAFETY: only lists from the compiler are read, before their memory is freed.
            count => unsafe { std::slice::from_raw_parts(self.0, count) },
        }
    }
}

impl Text {
    fn read(&self) -> String {
        // SAFETY: only texts from the compiler are read, and those end with a NUL.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        text.unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// What a source became.
pub struct Compiled {
    pub modules: Vec<Module>,
    /// What `-Xs` options ask of the driver.
    pub driver_options: String,
    pub log: String,
}

#[derive(Clone, Copy)]
pub struct Jit {
    compile: Compile,
    destroy: Destroy,
}

impl Jit {
    /// The compiler that belongs to the runtime in `folder`, or why there is none.
    pub fn open(folder: &Path, release: Option<ToolVersion>) -> Result<Self, String> {
        static JIT: OnceLock<Result<Jit, String>> = OnceLock::new();
        let open = || {
            if release.is_none_or(|release| (release.year, release.update) != (2025, 3)) {
                return Err(
                    "only the run-time compiler of oneAPI 2025.3 for Linux is known".into(),
                );
            }
            // It looks for SYCL's headers and device libraries beside itself.
            for needed in ["../include/sycl/sycl.hpp", "libsycl-crt.bc"].map(|f| folder.join(f)) {
                if !needed.exists() {
                    return Err(format!("the run-time compiler lacks {}", needed.display()));
                }
            }
            // SAFETY: this is the library that libsycl itself would load, and these are the types
            // of its functions in this release.
            unsafe {
                let library = Library::new(folder.join("libsycl-jit.so"));
                let library = Box::leak(Box::new(library.map_err(|error| error.to_string())?));
                Ok(Self {
                    compile: function(library, "compileSYCL")?,
                    destroy: function(library, "destroyBinary")?,
                })
            }
        };
        JIT.get_or_init(open).clone()
    }

    /// Compiles the first of `files`, given as (name, contents). An error is the compiler's log.
    ///
    /// # Safety
    /// Only one thread may be in here: the compiler has global state.
    pub unsafe fn compile(
        self,
        files: &[(CString, CString)],
        options: &[CString],
    ) -> Result<Compiled, String> {
        let file = |(path, contents): &(CString, CString)| File {
            path: Text(path.as_ptr()),
            contents: Text(contents.as_ptr()),
        };
        let run = || {
            let headers: Vec<_> = files[1..].iter().map(file).collect();
            let options: Vec<_> = options.iter().map(|text| Text(text.as_ptr())).collect();
            let (headers, options) = (List::of(&headers), List::of(&options));
            let (source, no_ir) = (file(&files[0]), List::of(&[]));
            // SAFETY: the caller's condition, and all that is pointed to outlives the call.
            let outcome =
                unsafe { (self.compile)(source, headers, options, no_ir, false, FORMAT_SPIRV) };
            if outcome.error != 0 {
                return Err(outcome.log.read());
            }
            let images = outcome.images.items();
            let modules = images.iter().map(module).collect();
            for image in images {
                // SAFETY: the code has been copied, and is not read again.
                unsafe { (self.destroy)(image.code.0) };
            }
            Ok(Compiled {
                modules,
                driver_options: outcome.driver_options.read(),
                log: outcome.log.read(),
            })
        };
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, run);
            let thread = thread.map_err(|error| format!("cannot start a thread: {error}"))?;
            (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn module(image: &Image) -> Module {
    let mut properties = Properties::default();
    for set in image.properties.items() {
        for property in set.values.items() {
            let value = match property.is_int {
                true => Some(Value::Int(property.int)),
                false => Value::of_counted(property.bytes.items()),
            };
            if let Some(value) = value {
                properties.set(&set.name.read(), &property.name.read(), value);
            }
        }
    }
    Module::of_spirv(properties, image.code.items().to_vec())
}
