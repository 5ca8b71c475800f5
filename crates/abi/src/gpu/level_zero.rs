//! The four Level Zero calls that list GPUs. The layouts are those of `ze_api.h`.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use libloading::Library;

use super::{Gmdid, Gpu};

type Handle = *mut c_void;
type Status = u32;
type Init = unsafe extern "C" fn(u32) -> Status;
type InitDrivers = unsafe extern "C" fn(*mut u32, *mut Handle, *mut InitDescriptor) -> Status;
type DriverGet = unsafe extern "C" fn(*mut u32, *mut Handle) -> Status;
type DeviceGet = unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> Status;
type GetProperties = unsafe extern "C" fn(Handle, *mut DeviceProperties) -> Status;

const INTEL: u32 = 0x8086;
const DEVICE_TYPE_GPU: u32 = 1;
const INIT_GPU_ONLY: u32 = 1;
const STRUCTURE_DEVICE_PROPERTIES: u32 = 0x3;
const STRUCTURE_IP_VERSION: u32 = 0x1_000f;
const STRUCTURE_INIT_DRIVER_TYPE: u32 = 0x2_0021;
const ERROR_UNINITIALIZED: Status = 0x7800_0001;
const ERROR_UNSUPPORTED_FEATURE: Status = 0x7800_0003;

#[repr(C)]
struct InitDescriptor {
    structure: u32,
    next: *const c_void,
    flags: u32,
}

#[repr(C)]
struct IpVersion {
    structure: u32,
    next: *const c_void,
    version: u32,
}

#[repr(C)]
struct DeviceProperties {
    structure: u32,
    next: *mut IpVersion,
    device_type: u32,
    vendor: u32,
    pci_id: u32,
    unread: [u32; 21],
    name: [u8; 256],
}

const _: () = assert!(size_of::<DeviceProperties>() == 368);

/// The Intel GPUs, and a sentence for each reason that one may be missing.
pub(super) fn gpus() -> (Vec<Gpu>, Vec<String>) {
    let (mut gpus, mut problems) = (Vec::new(), Vec::new());
    if let Err(problem) = collect(&mut gpus, &mut problems) {
        problems.push(problem);
    }
    if gpus.is_empty() && problems.is_empty() {
        problems.push("the Level Zero driver reports no GPU".to_owned());
    }
    (gpus, problems)
}

fn collect(gpus: &mut Vec<Gpu>, problems: &mut Vec<String>) -> Result<(), String> {
    let loader =
        open_loader().map_err(|error| format!("the Level Zero loader is missing ({error})"))?;
    // Drivers start threads, so their code must stay mapped.
    let loader: &Library = Box::leak(Box::new(loader));
    // SAFETY: the types are those of these functions in ze_api.h.
    let (device_get, get_properties) = unsafe {
        (
            function::<DeviceGet>(loader, "zeDeviceGet")?,
            function::<GetProperties>(loader, "zeDeviceGetProperties")?,
        )
    };
    for driver in drivers(loader)? {
        // SAFETY: the driver is the loader's, and `handles` passes room for `count` handles.
        let devices = handles(|count, out| unsafe { device_get(driver, count, out) });
        let devices = devices.unwrap_or_else(|status| {
            problems.push(failure("zeDeviceGet", status));
            Vec::new()
        });
        for device in devices {
            // SAFETY: the loader has just returned this device.
            match unsafe { describe(get_properties, device) } {
                Ok(gpu) => gpus.push(gpu),
                Err(problem) => problems.push(problem),
            }
        }
    }
    Ok(())
}

/// The system's Level Zero loader.
#[cfg(not(windows))]
pub fn open_loader() -> Result<Library, libloading::Error> {
    // SAFETY: the loader's initialisers have no preconditions.
    unsafe { Library::new("libze_loader.so.1") }
}

/// The system's Level Zero loader.
#[cfg(windows)]
pub fn open_loader() -> Result<Library, libloading::Error> {
    use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32};
    // SAFETY: the loader's initialisers have no preconditions. The GPU driver installs it in
    // System32, and a DLL of that name elsewhere is not to be trusted.
    unsafe { windows::Library::load_with_flags("ze_loader.dll", LOAD_LIBRARY_SEARCH_SYSTEM32) }
        .map(Library::from)
}

/// # Safety
///
/// `F` is the type of the function called `name`.
unsafe fn function<F: Copy>(loader: &'static Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    let symbol = unsafe { loader.get::<F>(name.as_bytes()) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| format!("the Level Zero loader has no {name}"))
}

fn drivers(loader: &'static Library) -> Result<Vec<Handle>, String> {
    // SAFETY: the type is that of this function in ze_api.h.
    if let Ok(init_drivers) = unsafe { function::<InitDrivers>(loader, "zeInitDrivers") } {
        let mut descriptor = InitDescriptor {
            structure: STRUCTURE_INIT_DRIVER_TYPE,
            next: null(),
            flags: INIT_GPU_ONLY,
        };
        // SAFETY: the descriptor outlives the call, and `handles` passes room for `count` handles.
        match handles(|count, out| unsafe { init_drivers(count, out, &mut descriptor) }) {
            // A driver older than Level Zero 1.10 answers only to zeInit.
            Err(ERROR_UNINITIALIZED | ERROR_UNSUPPORTED_FEATURE) => {}
            other => return other.map_err(|status| failure("zeInitDrivers", status)),
        }
    }
    // SAFETY: the types are those of these functions in ze_api.h.
    let (init, driver_get) = unsafe {
        (
            function::<Init>(loader, "zeInit")?,
            function::<DriverGet>(loader, "zeDriverGet")?,
        )
    };
    // SAFETY: zeInit has no preconditions.
    match unsafe { init(INIT_GPU_ONLY) } {
        0 => {}
        status => return Err(failure("zeInit", status)),
    }
    // SAFETY: zeInit has succeeded, and `handles` passes room for `count` handles.
    handles(|count, out| unsafe { driver_get(count, out) })
        .map_err(|status| failure("zeDriverGet", status))
}

/// Level Zero's way of listing things: one call for the count, another for the handles.
fn handles(mut call: impl FnMut(*mut u32, *mut Handle) -> Status) -> Result<Vec<Handle>, Status> {
    let check = |status| if status == 0 { Ok(()) } else { Err(status) };
    let mut count = 0;
    check(call(&mut count, null_mut()))?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        check(call(&mut count, handles.as_mut_ptr()))?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}

/// # Safety
///
/// `device` is a device of the loader that `get_properties` comes from.
unsafe fn describe(get_properties: GetProperties, device: Handle) -> Result<Gpu, String> {
    let mut ip = IpVersion {
        structure: STRUCTURE_IP_VERSION,
        next: null(),
        version: 0,
    };
    let mut properties = DeviceProperties {
        structure: STRUCTURE_DEVICE_PROPERTIES,
        next: &mut ip,
        device_type: 0,
        vendor: 0,
        pci_id: 0,
        unread: [0; 21],
        name: [0; 256],
    };
    // SAFETY: the caller vouches for the device, and both structures outlive the call.
    match unsafe { get_properties(device, &mut properties) } {
        0 => {}
        status => return Err(failure("zeDeviceGetProperties", status)),
    }
    let name = properties
        .name
        .split(|&byte| byte == 0)
        .next()
        .unwrap_or_default();
    let name = String::from_utf8_lossy(name).into_owned();
    if properties.vendor != INTEL || properties.device_type != DEVICE_TYPE_GPU {
        return Err(format!(
            "{name} (vendor {:#06x}) is not an Intel GPU",
            properties.vendor
        ));
    }
    if ip.version == 0 {
        return Err(format!(
            "the driver of {name} is too old to report its GMDID"
        ));
    }
    Ok(Gpu {
        name,
        gmdid: Gmdid::from_ip_version(ip.version),
        pci_id: Some(properties.pci_id),
    })
}

fn failure(call: &str, status: Status) -> String {
    match status {
        ERROR_UNINITIALIZED => {
            format!("no Level Zero driver found a GPU ({call} returned {status:#x})")
        }
        _ => format!("the Level Zero driver failed ({call} returned {status:#x})"),
    }
}
