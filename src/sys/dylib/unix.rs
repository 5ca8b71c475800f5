//! Loading on Linux, where a mapped file can be written to, and then takes its process down.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as Le, elf};

use super::Failure;

const PAGE: usize = 4096;
/// So many memory files stay open, for a debugger that attaches later.
const KEPT_OPEN: usize = 64;

/// Whether the loader knows that name or that file. It would not notice new contents.
pub fn is_loaded(path: &Path) -> bool {
    // SAFETY: nothing is loaded.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// # Safety
/// The library's initialisers run.
unsafe fn open(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller's condition.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
}

/// # Safety
/// As for [`open`], and the file must have these `bytes`.
pub unsafe fn from_file(bytes: &[u8], path: &Path) -> Result<Library, Failure> {
    let (file, elf) = (File::open(path)?, ElfFile64::<Le>::parse(bytes)?);
    // SAFETY: the caller's condition.
    let handle = unsafe { open(path) }?.into_raw();
    // SAFETY: glibc's handle is a `link_map`, which starts with the address of the library.
    let base = unsafe { *handle.cast::<usize>() };
    // The loader takes a file with a known inode for the library that it has. So this one's must
    // never be freed for another file.
    let (flags, descriptor) = (libc::MAP_PRIVATE, file.as_raw_fd());
    // SAFETY: a new mapping, which nothing can access.
    unsafe { libc::mmap(null_mut(), PAGE, libc::PROT_NONE, flags, descriptor, 0) };
    for segment in elf.elf_program_headers() {
        let start = base + segment.p_vaddr(Le) as usize;
        let (first, end) = (start / PAGE * PAGE, start + segment.p_filesz(Le) as usize);
        let right = |flag, right| (segment.p_flags(Le) & flag != 0).then_some(right);
        let rights = [
            right(elf::PF_W, libc::PROT_WRITE),
            right(elf::PF_X, libc::PROT_EXEC),
        ];
        let rights = (rights.into_iter().flatten()).fold(libc::PROT_READ, |all, one| all | one);
        // SAFETY: the loader has mapped these pages with these rights, and nothing uses them yet.
        unsafe {
            match segment.p_type(Le) {
                elf::PT_LOAD => {
                    copy_in_place(first as _, end.next_multiple_of(PAGE) - first, rights)
                }
                elf::PT_GNU_RELRO => {
                    _ = libc::mprotect(first as _, end / PAGE * PAGE - first, rights)
                }
                _ => {}
            }
        }
    }
    // SAFETY: it came from `into_raw`.
    Ok(unsafe { Library::from_raw(handle) })
}

/// Replaces pages of a file with memory of the same contents. Where the system forbids that, as
/// SELinux may for code, they stay.
///
/// # Safety
/// They must be readable, and no other thread may be writing them.
unsafe fn copy_in_place(start: *mut c_void, bytes: usize, rights: i32) {
    use libc::{MAP_ANONYMOUS, MAP_PRIVATE, MREMAP_FIXED, MREMAP_MAYMOVE, PROT_READ, PROT_WRITE};
    let (writable, private) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    // SAFETY: the caller's condition. The copy is a new mapping.
    unsafe {
        let copy = libc::mmap(null_mut(), bytes, writable, private, -1, 0);
        if copy == libc::MAP_FAILED {
            return;
        }
        copy.copy_from_nonoverlapping(start, bytes);
        if libc::mprotect(copy, bytes, rights) != 0
            || libc::mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start
        {
            libc::munmap(copy, bytes);
        }
    }
}

/// # Safety
/// As for [`open`].
pub unsafe fn from_memory(bytes: &[u8]) -> Result<Library, Failure> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let memory = memfd::MemfdOptions::new().create("tch-xpu-kernels");
    let mut file = memory.map_err(io::Error::other)?.into_file();
    file.write_all(bytes)?;
    // With `self`, a debugger would read a descriptor of its own.
    let folder = format!("/proc/{}/fd/", fs::read_link("/proc/self")?.display());
    let path = if COUNT.fetch_add(1, Ordering::Relaxed) < KEPT_OPEN {
        format!("{folder}{}", file.try_clone()?.into_raw_fd())
    } else {
        // The number will be used again, and the loader goes by names. So this one spells the inode.
        let bits = format!("{:b}", file.metadata()?.ino());
        let spelt = bits.replace('0', "/").replace('1', "./");
        format!("{folder}{spelt}{}", file.as_raw_fd())
    };
    // SAFETY: the caller's condition.
    Ok(unsafe { open(Path::new(&path)) }?)
}
