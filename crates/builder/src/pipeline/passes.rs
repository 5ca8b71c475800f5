//! The compiler's passes over one source, for the cpu and checked images. [`tch_xpu_executor`]
//! explains them.

use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::library::ImageKind;
use tch_xpu_executor::{flags, header, lockstep};

use super::{Build, assembly, preamble};
use crate::cache::{Artifact, Step};
use crate::error::Result;
use crate::files;
use crate::jobs::both;

/// One of the library's sources, on its way into one image.
pub(super) struct Source<'a> {
    pub build: &'a Build<'a>,
    /// The folders of edited headers: for dispatchers, and for kernels.
    pub overlays: (&'a Path, &'a Path),
    pub index: usize,
    /// It is in the ids of its kernels.
    pub number: u64,
    pub kind: ImageKind,
}

impl Source<'_> {
    /// What all passes share.
    fn front_end(&self, file: &Path, overlay: &Path) -> Result<Step> {
        let build = self.build;
        let include = build.compiler.root.join("include");
        let step = build
            .compile_with(file, self.kind, |step| {
                step.path("-I", overlay).arg(flags::LARGE_RANGES)
            })?
            .args(flags::FRONT_END)
            .movable(overlay, "dpcpp")
            .movable(&include, "dpcpp")
            .searches(overlay)
            .path("-isystem", &include.join("sycl/stl_wrappers"))
            .path("-isystem", &include)
            .arg("-c");
        if !build.kernels.debug {
            return Ok(step);
        }
        let cwd = &build.runner.env.cwd;
        let step = step
            .args(flags::DEBUG)
            .path("-fdebug-compilation-dir=", cwd);
        Ok(step.key(format!("{:?} {:?}", cwd.join(file), build.headers)))
    }

    /// The pass whose own flags `options` adds, with the kernels named `plain` in their second form.
    fn pass(
        &self,
        overlay: &Path,
        plain: &[String],
        options: impl Fn(Step) -> Step,
    ) -> Result<Step> {
        let Self { build, index, .. } = *self;
        let (source, cwd) = (&build.sources[index], &build.runner.env.cwd);
        let precompile = |lines: String| -> Result<Step> {
            let file = build.file("preamble.hpp", lines.as_bytes())?;
            // The result names each header by its place.
            let has_own = !build.kernels.includes.is_empty() || !build.kernels.flags.is_empty();
            let places = (&build.compiler.root, &build.headers, overlay);
            Ok(options(self.front_end(&file.path, overlay)?)
                .labelled(format!("precompiling SYCL's headers ({})", self.kind))
                .key(format!("{places:?} {:?}", has_own.then_some(cwd)))
                .args(["-Xclang", "-emit-pch", "-Xclang", "-fno-pch-timestamp"])
                .args(["-Xclang", "-fpch-instantiate-templates"])
                .output("-o", "headers.pch"))
        };
        let headers = preamble::of(&cwd.join(source)).map(precompile);
        let facts = build.file("source.hpp", header::source(self.number, plain).as_bytes())?;
        Ok(options(self.front_end(source, overlay)?)
            .args(["-Xclang", "-include", "-Xclang"])
            .input("", &facts)
            .precompiled(
                headers.transpose()?,
                format!("{} {index}", build.kernels.name),
            ))
    }

    fn kernel_code(&self, more: impl Fn(Step) -> Step) -> Result<Step> {
        let mut step = self.pass(self.overlays.1, &[], |step| {
            let step = step.args(flags::kernel_pass());
            more(step.args(&self.build.flags.kernel_pass))
        })?;
        for (file, copy) in assembly::copies(self.build, &self.build.sources[self.index])? {
            step = step.args(["-Xclang", "-remap-file", "-Xclang"]);
            step = step.input(&format!("{};", file.display()), &copy);
        }
        Ok(step)
    }

    pub fn checked_kernel_pass(&self) -> Result<Artifact> {
        let debug = self.build.kernels.debug.then_some(flags::DEBUG);
        let unchecked = self.build.headers.join(flags::UNCHECKED);
        let step = self.kernel_code(|step| {
            let step = step.args(flags::checked_kernel_pass()).arg("-Xclang");
            let step = step.path("-fsanitize-ignorelist=", &unchecked);
            step.args(debug.into_iter().flatten())
        })?;
        self.build.run(step.output("-o", "kernels.o"))
    }

    /// Returns the kernels' object, and the integration header that lists their captures.
    pub fn kernel_pass(&self) -> Result<[Artifact; 2]> {
        let step = self
            .kernel_code(|step| step)?
            .output("-o", "kernels.o")
            .arg("-Xclang")
            .output("-fsycl-int-header=", "kernels.h");
        let runner = &self.build.runner;
        // Another build system has its own use for the cores.
        let guesses = !self.build.kernels.emulated && !runner.has_result(&step)?;
        let guess = || guesses.then(|| self.guess_dispatchers()).transpose();
        let (outputs, _) = both(|| runner.run(&step), guess)?;
        Ok(outputs.try_into().expect("the step has two outputs"))
    }

    /// That header alone, for a build with no unchecked image.
    pub fn listing_pass(&self) -> Result<Artifact> {
        let step = self
            .kernel_code(|step| step)?
            .args(["-fsyntax-only", "-Xclang"]);
        self.build
            .run(step.output("-fsycl-int-header=", "kernels.h"))
    }

    /// `listing` is the integration header.
    pub fn dispatcher_pass(&self, listing: &str) -> Result<Artifact> {
        let listing = header::without_places(listing);
        files::replace(&self.last_listing()?, listing.as_bytes())?;
        self.build.run(self.dispatcher_code(&listing)?)
    }

    /// Runs that pass on the last build's header, so that it need not wait for the kernel pass. If
    /// the header is still the same, the result is then in the cache.
    fn guess_dispatchers(&self) -> Result<()> {
        if let Ok(listing) = fs::read_to_string(self.last_listing()?) {
            drop(self.build.runner.attempt(&self.dispatcher_code(&listing)?));
        }
        Ok(())
    }

    fn last_listing(&self) -> Result<PathBuf> {
        let Self { build, index, .. } = *self;
        let (cwd, kernels) = (&build.runner.env.cwd, build.kernels);
        let key = (
            &kernels.name,
            cwd.join(&build.sources[index]),
            &kernels.flags,
            self.overlays.0,
        );
        let folder = build.runner.cache.claim("files", &format!("{key:?}"))?;
        Ok(folder.join("kernels.h"))
    }

    fn dispatcher_code(&self, listing: &str) -> Result<Step> {
        let step = self.pass(self.overlays.0, &[], |step| {
            // Debug information gives the build each dispatcher's C types, and a fault its line.
            let step = step.args(match (self.build.kernels.emulated, self.kind) {
                (false, _) => Some("-g"),
                (true, kind) => (kind == ImageKind::Checked).then_some("-gline-tables-only"),
            });
            let step = step.args(flags::dispatcher_pass());
            step.args(&self.build.flags.dispatcher_pass)
        })?;
        let step = step.args(["-Xclang", "-include", "-Xclang"]);
        let header = self.build.file("kernels.h", listing.as_bytes())?;
        Ok(step.input("", &header).output("-o", "dispatchers.o"))
    }

    /// The kernels as SPIR-V, since nothing else shows their attributes. Only those named `plain`
    /// have bodies.
    pub fn spirv_pass(&self, plain: &[String]) -> Result<Step> {
        let mut step = self.pass(self.overlays.0, plain, |step| {
            let step = step.args(flags::SPIRV_PASS);
            step.args(&self.build.flags.kernel_pass).arg("-g0")
        })?;
        let folder = self.build.compiler.root.join("lib");
        let libraries = lockstep::LIBRARIES.map(|name| folder.join(name));
        for library in libraries
            .iter()
            .filter(|it| !plain.is_empty() && it.exists())
        {
            let option = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang"];
            step = step.args(option).path("", library);
        }
        let step = step.arg("-fsycl-device-obj=spirv");
        Ok(step.output("-o", "kernels.spv"))
    }
}
