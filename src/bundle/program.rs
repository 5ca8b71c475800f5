//! Has the device's driver make a program of a group of units, and finds its kernels.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CString;
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;
use tch_xpu_abi::gpu;
use tch_xpu_abi::syclbin::{DRIVER_OPTIONS, GRF_SIZE, MISC, OWN, SyclbinError, Unit, Value, spirv};

use super::link::Group;
use super::{Backend, BundleError};
use crate::device::{Placement, Xpu, XpuKind};
use crate::error::{During, Error, Result};
use crate::launch::SyclKernel;
use crate::store::{BUNDLES, Key};
use crate::sys::bundle::{adopt_kernel, native_handles};
use crate::sys::driver::Driver;
use crate::sys::level_zero::LevelZero;
use crate::sys::opencl::OpenCl;
use crate::sys::sycl::runtime_path;

/// What begins the names of the functions beneath `<cmath>` and the like.
const LIBRARY_PREFIX: &str = "__devicelib_";
/// The runtime of 2025.3 has those functions in `libsycl-fallback-*.spv`. The large files stand last.
const LIBRARIES: [&str; 9] = [
    "cmath",
    "cmath-fp64",
    "cstring",
    "bfloat16",
    "complex",
    "complex-fp64",
    "imf-bf16",
    "imf",
    "imf-fp64",
];

/// Code that a driver has built. Like a library, it stays in the process for good.
pub(super) struct Program {
    pub backend: Backend,
    driver: Box<dyn Driver + Send + Sync>,
    queue: usize,
    handle: usize,
    kernels: Mutex<HashMap<String, SyclKernel>>,
}

/// What a driver is given for a group.
pub(super) enum Form<'a> {
    Machine(&'a [u8]),
    Spirv(Vec<&'a [u8]>),
}

impl<'a> Form<'a> {
    /// Machine code if it suits the GPU and needs no link, or else SPIR-V; and with machine code, the
    /// SPIR-V to fall back on. An error is why there is neither.
    pub fn choose(xpu: &Xpu, group: &Group<'a>) -> Result<(Self, Option<Self>), String> {
        let units = || group.parts.iter().map(|part| part.unit);
        if !xpu.info().has_fp64 && units().any(Unit::needs_fp64) {
            return Err("it uses `double`, which the device lacks".into());
        }
        if let Some(feature) = units().find_map(needs_runtime) {
            return Err(format!(
                "its source uses {feature}, which only a library can have"
            ));
        }
        let modules = group.parts.iter().map(|part| {
            let name = &part.code.name;
            (part.unit.spirv.as_deref())
                .ok_or_else(|| format!("{name} has no SPIR-V: build it with the target `spirv`"))
        });
        let spirv = modules.collect::<Result<_, _>>().map(Self::Spirv);
        let root = group.root.unit;
        let mut accepted = xpu.info().gmdid.into_iter().flat_map(gpu::Gmdid::accepts);
        match accepted.find_map(|id| root.machine_code.iter().find(|it| it.gmdid == id)) {
            Some(image) if root.imports.is_empty() => Ok((Self::Machine(&image.bytes), spirv.ok())),
            _ => Ok((spirv?, None)),
        }
    }
}

/// A feature for which the SYCL runtime must know the kernel, as it does not know these.
fn needs_runtime(unit: &Unit) -> Option<&'static str> {
    let features = [
        ("SYCL/device globals", "a `device_global`"),
        ("SYCL/implicit local arg", "work-group scratch memory"),
        ("SYCL/specialization constants", "a `specialization_id`"),
        ("SYCL/virtual functions", "virtual functions"),
    ];
    let is_used = |(set, _): &(&str, _)| unit.properties.entries(set).next().is_some();
    features.into_iter().find(is_used).map(|(_, name)| name)
}

/// What the SYCL runtime would tell a GPU's compiler about these kernels.
fn options(xpu: &Xpu, group: &Group) -> String {
    let asked_by = |unit: &Unit| {
        let asked = unit.properties.get(OWN, DRIVER_OPTIONS);
        String::from_utf8_lossy(asked.map_or(&[], Value::bytes)).into_owned()
    };
    let (unit, asked) = (group.root.unit, asked_by(group.root.unit));
    // A function stays exact when a kernel with fast-math calls it.
    let is_only_for_callee = |option: &&str| {
        let mut parts = group.parts.iter();
        !asked.contains(option) && parts.any(|part| asked_by(part.unit).contains(option))
    };
    let all = [
        (unit.is_esimd()).then_some("-vc-codegen -disable-finalizer-msg"),
        (unit.properties.int(MISC, GRF_SIZE)).map(gpu::register_options),
        gpu::Math::Exact.driver_option().filter(is_only_for_callee),
        Some(&*asked).filter(|asked| !asked.is_empty()),
    ];
    let all = all.into_iter().filter(|_| xpu.kind() == XpuKind::Gpu);
    all.flatten().collect::<Vec<_>>().join(" ")
}

impl Program {
    /// The program, and whether it was had without a compiler: in this process, or from the cache.
    pub fn of(xpu: &Xpu, group: &Group, form: &Form) -> Result<(&'static Self, bool)> {
        type Programs = HashMap<(Placement, Key), &'static Program>;
        static BUILT: LazyLock<Mutex<Programs>> = LazyLock::new(Mutex::default);

        let queue = xpu.queue();
        // SAFETY: that queue lives for ever.
        let handles = unsafe { native_handles(queue) }.during("reach the device's driver")?;
        let (info, options) = (xpu.info(), options(xpu, group));
        let device = (&info.name, &info.driver, info.gmdid, handles.is_level_zero);
        let setting = format!("{:?}", (device, &options));
        let code = match form {
            Form::Machine(binary) => std::slice::from_ref(binary),
            Form::Spirv(modules) => modules,
        };
        let key = Key::new(
            &BUNDLES,
            "program",
            code.iter().copied().chain([setting.as_bytes()]),
        );
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = built.get(&(xpu.placement(), key)) {
            return Ok((program, true));
        }

        let (backend, driver) = driver(handles.is_level_zero, handles.context, handles.device)?;
        // SAFETY: the code is a compiler's, as `open` demands, or a whole entry of the cache.
        let (handle, cached) = unsafe {
            match form {
                Form::Machine(binary) => (driver.load(binary), true),
                // A driver may refuse what it once made, as on another processor of the same name.
                Form::Spirv(modules) => match key.read().map(|binary| driver.load(&binary)) {
                    Some(Ok(handle)) => (Ok(handle), true),
                    _ => (build(&*driver, modules, &options, key), false),
                },
            }
        };
        let name = group.root.code.name.clone();
        let program = Box::leak(Box::new(Self {
            backend,
            driver,
            queue,
            handle: handle.map_err(|log| BundleError::Driver { name, log })?,
            kernels: Mutex::default(),
        }));
        built.insert((xpu.placement(), key), program);
        Ok((program, cached))
    }

    /// The driver is asked once for each kernel.
    pub fn kernel(&self, symbol: &str) -> Result<SyclKernel> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(symbol) {
            return Ok(*kernel);
        }
        let name = CString::new(symbol).unwrap_or_default();
        // SAFETY: the handle is this driver's, in the context of this queue.
        let kernel = unsafe {
            let native = self.driver.kernel(self.handle, &name);
            let name = format!("`{symbol}`");
            let native = native.map_err(|log| BundleError::Driver { name, log })?;
            adopt_kernel(self.queue, self.handle, native).during("give SYCL the kernel")?
        };
        Ok(*(kernels.entry(symbol.to_owned())).or_insert(SyclKernel::new(kernel)))
    }
}

fn driver(
    is_level_zero: bool,
    context: usize,
    device: usize,
) -> Result<(Backend, Box<dyn Driver + Send + Sync>)> {
    let keep = |loader: Result<Library, libloading::Error>| match loader {
        Ok(library) => Ok(&*Box::leak(Box::new(library))),
        Err(error) => Err(Error::Device(format!("cannot open the driver: {error}"))),
    };
    // SAFETY: the handles are those of a queue that lives for ever, and of this back end.
    unsafe {
        Ok(if is_level_zero {
            let driver = LevelZero::new(context, device);
            (Backend::LevelZero, Box::new(driver))
        } else {
            let driver = OpenCl::new(keep(OpenCl::open_loader())?, context, device);
            (Backend::OpenCl, Box::new(driver))
        })
    }
}

/// # Safety
/// As for [`Driver::build`].
unsafe fn build(
    driver: &dyn Driver,
    modules: &[&[u8]],
    options: &str,
    key: Key,
) -> Result<usize, String> {
    let modules = complete(modules).map_err(|error| error.to_string())?;
    let options = CString::new(options).map_err(|error| error.to_string())?;
    // SAFETY: the caller's condition, and the program is this driver's.
    unsafe {
        let program = driver.build(&modules, &options)?;
        if let Some(binary) = driver.binary(program).ok().filter(|it| !it.is_empty()) {
            key.write(&binary);
        }
        Ok(program)
    }
}

/// The modules and the libraries that they need, with each symbol exported only by the first to
/// have it. What no library has, such as the function beneath `assert`, is left to the driver.
fn complete(modules: &[&[u8]]) -> Result<Vec<Vec<u8>>, SyclbinError> {
    let (mut all, mut defined, mut needed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let runtime = runtime_path().unwrap_or_default();
    let libraries = LIBRARIES.iter().filter_map(|name| {
        std::fs::read(runtime.with_file_name(format!("libsycl-fallback-{name}.spv"))).ok()
    });
    let candidates = modules.iter().map(|module| module.to_vec());
    for (index, module) in candidates.chain(libraries).enumerate() {
        let interface = spirv::read(&module)?;
        if index < modules.len() || !needed.is_disjoint(&interface.exports) {
            all.push(spirv::hide(&module, &defined)?);
            defined.extend(interface.exports);
            needed.extend(interface.imports);
            needed.retain(|name| name.starts_with(LIBRARY_PREFIX) && !defined.contains(name));
        }
        if index + 1 >= modules.len() && needed.is_empty() {
            break;
        }
    }
    Ok(all)
}
