//! [`Driver`] for OpenCL. The calls are those of `CL/cl.h`, with handles as addresses.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use libloading::Library;

use super::driver::{Driver, call, log_text};

const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_DEVICES: u32 = 0x1163;
const PROGRAM_BUILD_LOG: u32 = 0x1183;

pub struct OpenCl {
    library: &'static Library,
    context: usize,
    device: usize,
}

fn check(status: i32, function: &str) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(format!("OpenCL's {function} failed with error {status}")),
    }
}

impl OpenCl {
    /// The loader that the SYCL runtime uses, which is in the process already.
    pub fn open_loader() -> Result<Library, libloading::Error> {
        let name = ["libOpenCL.so.1", "OpenCL.dll"][usize::from(cfg!(windows))];
        // SAFETY: its initialisers have run.
        unsafe { Library::new(name) }
    }

    /// # Safety
    /// The handles must be of this loader, and live for ever.
    pub unsafe fn new(library: &'static Library, context: usize, device: usize) -> Self {
        Self {
            library,
            context,
            device,
        }
    }

    /// The program, or else its log, after which it is gone.
    ///
    /// # Safety
    /// `program` must be live, or 0.
    unsafe fn finish(&self, program: usize, status: i32, function: &str) -> Result<usize, String> {
        let Err(failure) = check(status, function) else {
            return Ok(program);
        };
        let mut log = Vec::new();
        if program != 0 {
            let ask = |size: usize, to: *mut u8| {
                let mut needed = 0;
                // SAFETY: `to` has room for `size` bytes.
                unsafe {
                    call!(self.library, clGetProgramBuildInfo(
                        program => usize, self.device => usize, PROGRAM_BUILD_LOG => u32,
                        size => usize, to => *mut u8, &mut needed => *mut usize,
                    ))
                };
                Ok::<_, String>(needed)
            };
            log.resize(ask(0, null_mut())?, 0);
            ask(log.len(), log.as_mut_ptr())?;
            // SAFETY: the caller's condition.
            unsafe { self.release(program) }?;
        }
        Err(failure + &log_text(log))
    }

    /// # Safety
    /// `program` must be live, and not be used again.
    unsafe fn release(&self, program: usize) -> Result<(), String> {
        // SAFETY: the caller's condition.
        unsafe { call!(self.library, clReleaseProgram(program => usize)) };
        Ok(())
    }

    /// # Safety
    /// As for [`Driver::build`].
    unsafe fn compile(&self, module: &[u8], options: &CStr) -> Result<usize, String> {
        let mut status = 0;
        // SAFETY: each pointer is to as much as its count says, and there is no callback.
        unsafe {
            let program = call!(self.library, clCreateProgramWithIL(
                self.context => usize, module.as_ptr() => *const u8, module.len() => usize,
                &mut status => *mut i32,
            ) -> usize);
            check(status, "clCreateProgramWithIL")?;
            status = call!(self.library, clCompileProgram(
                program => usize, 1 => u32, &self.device => *const usize,
                options.as_ptr() => *const c_char,
                0 => u32, 0 => usize, 0 => usize, 0 => usize, 0 => usize,
            ));
            self.finish(program, status, "clCompileProgram")
        }
    }

    /// A list that has one word for each device of the program.
    ///
    /// # Safety
    /// `program` must be live, and what `words` points to must suit `question`.
    unsafe fn info(
        &self,
        program: usize,
        question: u32,
        words: &mut [usize],
    ) -> Result<(), String> {
        // SAFETY: the caller's condition.
        let status = unsafe {
            call!(self.library, clGetProgramInfo(
                program => usize, question => u32, size_of_val(words) => usize,
                words.as_mut_ptr() => *mut usize, 0 => usize,
            ))
        };
        check(status, "clGetProgramInfo")
    }
}

impl Driver for OpenCl {
    unsafe fn build(&self, modules: &[Vec<u8>], options: &CStr) -> Result<usize, String> {
        let (mut objects, mut status) = (Vec::new(), 0);
        // SAFETY: the caller's condition. Each pointer is to as much as its count says.
        unsafe {
            let compiled = modules.iter().try_for_each(|module| {
                (self.compile(module, options)).map(|object| objects.push(object))
            });
            let linked = compiled.and_then(|()| {
                let program = call!(self.library, clLinkProgram(
                    self.context => usize, 1 => u32, &self.device => *const usize,
                    c"".as_ptr() => *const c_char, objects.len() as u32 => u32,
                    objects.as_ptr() => *const usize, 0 => usize, 0 => usize,
                    &mut status => *mut i32,
                ) -> usize);
                self.finish(program, status, "clLinkProgram")
            });
            objects
                .iter()
                .try_for_each(|&object| self.release(object))?;
            linked
        }
    }

    unsafe fn load(&self, binary: &[u8]) -> Result<usize, String> {
        let mut status = 0;
        // SAFETY: the caller's condition. Each list has one entry.
        unsafe {
            let program = call!(self.library, clCreateProgramWithBinary(
                self.context => usize, 1 => u32, &self.device => *const usize,
                &binary.len() => *const usize, &binary.as_ptr() => *const *const u8, 0 => usize,
                &mut status => *mut i32,
            ) -> usize);
            check(status, "clCreateProgramWithBinary")?;
            status = call!(self.library, clBuildProgram(
                program => usize, 1 => u32, &self.device => *const usize,
                c"".as_ptr() => *const c_char, 0 => usize, 0 => usize,
            ));
            self.finish(program, status, "clBuildProgram")
        }
    }

    unsafe fn binary(&self, program: usize) -> Result<Vec<u8>, String> {
        // A program may list every device of its context. A null pointer skips a device's binary.
        let [mut devices, mut sizes, mut places] = [[0; 64]; 3];
        // SAFETY: the caller's condition, and the one place has room for its binary.
        unsafe {
            self.info(program, PROGRAM_DEVICES, &mut devices)?;
            self.info(program, PROGRAM_BINARY_SIZES, &mut sizes)?;
            let index = devices.iter().position(|&device| device == self.device);
            let index = index.ok_or("the program is not for this device")?;
            let mut binary = vec![0_u8; sizes[index]];
            places[index] = binary.as_mut_ptr() as usize;
            self.info(program, PROGRAM_BINARIES, &mut places)?;
            Ok(binary)
        }
    }

    unsafe fn kernel(&self, program: usize, symbol: &CStr) -> Result<usize, String> {
        let mut status = 0;
        // SAFETY: the caller's condition.
        let kernel = unsafe {
            call!(self.library, clCreateKernel(
                program => usize, symbol.as_ptr() => *const c_char, &mut status => *mut i32,
            ) -> usize)
        };
        check(status, "clCreateKernel").map(|()| kernel)
    }
}
