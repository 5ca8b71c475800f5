//! The images that one compiler makes of the sources, nested into one library.

use tch_xpu_abi::library::{ImageKind, LibraryFile};

use super::link::{Nested, link};
use super::{Build, Objects, cpu, gpu, twins};
use crate::error::{Error, Result};
use crate::jobs::{both, parallel};

/// `builds` is the same library for other SYCL runtimes, to be nested as well.
pub(super) fn library(build: &Build, builds: &[Vec<u8>]) -> Result<Vec<u8>> {
    let wanted = [
        (ImageKind::Gpu, !build.targets.of_gpu_image().is_empty()),
        (ImageKind::Cpu, build.targets.cpu),
        (ImageKind::Checked, cpu::is_checked(build)),
    ];
    let kinds: Vec<_> = wanted
        .iter()
        .filter(|(_, wanted)| *wanted)
        .map(|(kind, _)| *kind)
        .collect();
    let (&outer, inner) = kinds.split_first().ok_or_else(|| nothing_to_build(build))?;
    let (objects, images) = both(
        || objects(build, outer),
        || match inner {
            [ImageKind::Cpu] if build.cpu_is_optional => Ok(Vec::from_iter(optional_cpu(build))),
            _ => parallel(inner, |&kind| image(build, kind)),
        },
    )?;
    let (images, kernels): (Vec<_>, Vec<_>) = images.into_iter().unzip();
    let images = &images;
    let library = link(build, outer, &objects, &Nested { images, builds })?;
    if outer == ImageKind::Gpu {
        let on_gpu = &LibraryFile::parse(&library)?.images[0].sycl_kernels;
        twins::refuse(build, &objects.files, on_gpu)?;
        (kernels.iter()).try_for_each(|on_cpu| twins::compare(on_gpu, on_cpu))?;
    }
    Ok(library)
}

/// An image for the executor, and the names of its kernels.
type Inner = ((ImageKind, Vec<u8>), Vec<String>);

fn objects(build: &Build, kind: ImageKind) -> Result<Objects> {
    if kind == ImageKind::Gpu {
        return gpu::objects(build);
    }
    let (mut objects, _) = cpu::objects(build, kind)?;
    (objects.link_flags).extend(tch_xpu_executor::flags::LINK.map(String::from));
    Ok(objects)
}

fn image(build: &Build, kind: ImageKind) -> Result<Inner> {
    let objects = objects(build, kind)?;
    let file = link(build, kind, &objects, &Nested::default())?;
    Ok(((kind, file), objects.kernels))
}

/// The executor never stops a GPU build that did not ask for it.
fn optional_cpu(build: &Build) -> Option<Inner> {
    let aside = build.aside();
    let warn = |error| {
        let cause = aside.runner.cause(error).into_cause();
        build.runner.warn(format!(
            "the library has no cpu image, so it runs on GPUs alone. `.cpu(false)` or `cpu = false` \
             says that this is meant; the target `cpu` makes it an error. The cause:\n{cause}"
        ));
    };
    image(&aside, ImageKind::Cpu).map_err(warn).ok()
}

pub(super) fn nothing_to_build(build: &Build) -> Error {
    let why = match &build.targets.unfit[..] {
        [] => "the only target is cpu, which is turned off".to_owned(),
        unfit => unfit.join("; "),
    };
    Error::Invalid(format!("there is nothing to build: {why}"))
}
