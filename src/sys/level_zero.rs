//! [`Driver`] for Level Zero. The calls and structs are those of `ze_api.h`, with handles as
//! addresses.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};

use libloading::Library;

use super::driver::{Driver, call, log_text};

const STRUCTURE_MODULE: u32 = 0x1b;
const STRUCTURE_MODULE_PROPERTIES: u32 = 0x1c;
const STRUCTURE_KERNEL: u32 = 0x1d;
const STRUCTURE_MODULE_PROGRAM: u32 = 0x0002_0002;
const FORMAT_SPIRV: u32 = 0;
const FORMAT_NATIVE: u32 = 1;
const HAS_IMPORTS: u32 = 1;

#[repr(C)]
struct ModuleDescriptor {
    structure: u32,
    next: *const ProgramDescriptor,
    format: u32,
    size: usize,
    code: *const u8,
    options: *const c_char,
    constants: usize,
}

/// Takes the place of a module's one input with several, which the driver links statically.
#[repr(C)]
struct ProgramDescriptor {
    structure: u32,
    next: usize,
    count: u32,
    sizes: *const usize,
    modules: *const *const u8,
    options: *const *const c_char,
    constants: usize,
}

#[repr(C)]
struct ModuleProperties {
    structure: u32,
    next: usize,
    flags: u32,
}

#[repr(C)]
struct KernelDescriptor {
    structure: u32,
    next: usize,
    flags: u32,
    name: *const c_char,
}

pub struct LevelZero {
    library: &'static Library,
    context: usize,
    device: usize,
}

fn check(status: i32, function: &str) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(format!("Level Zero's {function} failed with {status:#x}")),
    }
}

impl LevelZero {
    /// # Safety
    /// The handles must be of this loader, and live for ever.
    pub unsafe fn new(library: &'static Library, context: usize, device: usize) -> Self {
        Self {
            library,
            context,
            device,
        }
    }

    /// # Safety
    /// The code must be valid, and `next` null or true.
    unsafe fn create(
        &self,
        format: u32,
        code: &[u8],
        options: &CStr,
        next: *const ProgramDescriptor,
    ) -> Result<usize, String> {
        let descriptor = ModuleDescriptor {
            structure: STRUCTURE_MODULE,
            next,
            format,
            size: code.len(),
            code: code.as_ptr(),
            options: options.as_ptr(),
            constants: 0,
        };
        let (mut module, mut log) = (0, 0);
        // SAFETY: the caller's condition. The module and the log are the driver's.
        unsafe {
            let status = call!(self.library, zeModuleCreate(
                self.context => usize, self.device => usize, &descriptor => *const ModuleDescriptor,
                &mut module => *mut usize, &mut log => *mut usize,
            ));
            self.finish(status, "zeModuleCreate", log)?;
            if let Err(failure) = self.require_complete(module) {
                call!(self.library, zeModuleDestroy(module => usize));
                return Err(failure);
            }
        }
        Ok(module)
    }

    /// A driver accepts a module that lacks a function, and names that only in a dynamic link.
    ///
    /// # Safety
    /// `module` must be live.
    unsafe fn require_complete(&self, module: usize) -> Result<(), String> {
        let mut properties = ModuleProperties {
            structure: STRUCTURE_MODULE_PROPERTIES,
            next: 0,
            flags: 0,
        };
        // SAFETY: the caller's condition, and the log is the driver's.
        unsafe {
            let status = call!(self.library, zeModuleGetProperties(
                module => usize, &mut properties => *mut ModuleProperties,
            ));
            check(status, "zeModuleGetProperties")?;
            if properties.flags & HAS_IMPORTS == 0 {
                return Ok(());
            }
            let mut log = 0;
            let status = call!(self.library, zeModuleDynamicLink(
                1 => u32, &module => *const usize, &mut log => *mut usize,
            ));
            self.finish(status, "zeModuleDynamicLink", log)
        }
    }

    /// The failure of a call, with its log, which is then gone.
    ///
    /// # Safety
    /// `log` must be live, or 0.
    unsafe fn finish(&self, status: i32, function: &str, log: usize) -> Result<(), String> {
        let (mut size, mut text) = (0, Vec::new());
        if log != 0 {
            // SAFETY: the caller's condition, and `text` has the size that the driver asked for.
            unsafe {
                let read = |size: &mut usize, to: *mut u8| {
                    Ok::<_, String>(call!(self.library, zeModuleBuildLogGetString(
                        log => usize, size => *mut usize, to => *mut u8,
                    )))
                };
                read(&mut size, null_mut())?;
                text.resize(size, 0);
                read(&mut size, text.as_mut_ptr())?;
                call!(self.library, zeModuleBuildLogDestroy(log => usize));
            }
        }
        check(status, function).map_err(|failure| failure + &log_text(text))
    }
}

impl Driver for LevelZero {
    unsafe fn build(&self, modules: &[Vec<u8>], options: &CStr) -> Result<usize, String> {
        if let [only] = modules {
            // SAFETY: the caller's condition.
            return unsafe { self.create(FORMAT_SPIRV, only, options, null()) };
        }
        // Intel's driver joins the modules' options with nothing between them. From each it first
        // moves one mention of a register mode to a list where spaces are lost; a second one stays.
        let options = options.to_bytes();
        let options = [&b" "[..], options, b" ", options, b" "].concat();
        let options = CString::new(options).map_err(|error| error.to_string())?;
        let sizes: Vec<_> = modules.iter().map(Vec::len).collect();
        let starts: Vec<_> = modules.iter().map(Vec::as_ptr).collect();
        let each_options = vec![options.as_ptr(); modules.len()];
        let several = ProgramDescriptor {
            structure: STRUCTURE_MODULE_PROGRAM,
            next: 0,
            count: modules.len() as u32,
            sizes: sizes.as_ptr(),
            modules: starts.as_ptr(),
            options: each_options.as_ptr(),
            constants: 0,
        };
        // SAFETY: the caller's condition, and the lists outlive the call.
        unsafe { self.create(FORMAT_SPIRV, &modules[0], c"", &several) }
    }

    unsafe fn load(&self, binary: &[u8]) -> Result<usize, String> {
        // SAFETY: the caller's condition.
        unsafe { self.create(FORMAT_NATIVE, binary, c"", null()) }
    }

    unsafe fn binary(&self, program: usize) -> Result<Vec<u8>, String> {
        let read = |size: &mut usize, to: *mut u8| {
            // SAFETY: the caller's condition, and `to` is null or has the size asked for.
            let status = unsafe {
                call!(self.library, zeModuleGetNativeBinary(
                    program => usize, size => *mut usize, to => *mut u8,
                ))
            };
            check(status, "zeModuleGetNativeBinary")
        };
        let mut size = 0;
        read(&mut size, null_mut())?;
        let mut binary = vec![0; size];
        read(&mut size, binary.as_mut_ptr()).map(|()| binary)
    }

    unsafe fn kernel(&self, program: usize, symbol: &CStr) -> Result<usize, String> {
        let descriptor = KernelDescriptor {
            structure: STRUCTURE_KERNEL,
            next: 0,
            flags: 0,
            name: symbol.as_ptr(),
        };
        let mut kernel = 0;
        // SAFETY: the caller's condition.
        let status = unsafe {
            call!(self.library, zeKernelCreate(
                program => usize, &descriptor => *const KernelDescriptor, &mut kernel => *mut usize,
            ))
        };
        check(status, "zeKernelCreate").map(|()| kernel)
    }
}
