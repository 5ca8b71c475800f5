//! What a command line of `icpx` asks for.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::pipeline::flags::{Flags, GPU, LINKER, is_among, starts};

/// With these, the compiler makes no code for a device to run.
const NO_CODE: &str = "-E -M -MM -S -fsyntax-only -### --version -dumpversion -dumpmachine --help \
                       -fsycl-device-only";
const SOURCES: &str = "c cc cp cpp cxx c++ C CC CPP CXX sycl";
/// For host code alone. The real compiler does not give them to its device pass either.
const HOST: &str = "-fvisibility -fopenmp -fiopenmp -qopenmp -fsanitize -fno-sanitize \
                    -fstack-protector -fprofile- -fcoverage- -ftest-coverage --coverage -fPIE -fpie";
/// The edited headers may draw warnings, and kernels are built for one set of instructions.
const IGNORED: &str = "-Werror -pedantic-errors -xHost -xhost -xCORE -ax -save-temps -sycl-std=";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Linked {
    Source(usize),
    Word(String),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Depfile {
    pub is_wanted: bool,
    pub has_system_headers: bool,
    pub has_phony_targets: bool,
    pub path: Option<PathBuf>,
    pub targets: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct CommandLine {
    pub sources: Vec<PathBuf>,
    /// For the sources.
    pub flags: Vec<String>,
    pub link: Vec<Linked>,
    pub output: Option<PathBuf>,
    pub only_compiles: bool,
    pub links_device_code: bool,
    pub has_large_ranges: bool,
    pub depfile: Depfile,
    /// The GPU targets and the options for their compiler, which have no effect.
    pub for_gpus: Vec<String>,
}

impl CommandLine {
    /// `None` if it is the real compiler's to answer.
    pub fn read(words: &[String], cwd: &Path) -> Result<Option<Self>> {
        let all = Flags::default().split(words, cwd)?;
        let has = |list| all.iter().any(|(flag, _)| is_among(flag, list));
        let last = all.iter().rfind(|it| is_among(&it.0, "-fsycl -fno-sycl"));
        let has_input = all.iter().any(|it| !it.0.starts_with('-') || it.0 == "-");
        if last.is_none_or(|it| it.0 != "-fsycl") || has(NO_CODE) || !has_input {
            return Ok(None);
        }
        let (mut line, mut language) = (Self::default(), None);
        for (flag, value) in all {
            match flag.strip_prefix("-x").filter(|_| !starts(&flag, IGNORED)) {
                Some(name) => {
                    language = Some(value.unwrap_or(name.into())).filter(|it| it != "none")
                }
                None if flag.starts_with('-') && flag != "-" => line.add_flag(flag, value, cwd)?,
                None => line.add_input(flag, language.as_deref())?,
            }
        }
        if line.only_compiles && line.output.is_some() && line.sources.len() > 1 {
            let why = "cannot specify -o when generating multiple output files";
            return Err(Error::Invalid(why.into()));
        }
        Ok(Some(line))
    }

    fn add_input(&mut self, name: String, language: Option<&str>) -> Result<()> {
        if name == "-" || language.is_some_and(|it| !is_among(it, "c c++")) {
            return Err(Error::Invalid(format!(
                "with -fsycl, tch-xpu emulate compiles only files of C++, which `{name}` is not"
            )));
        }
        if language.is_some()
            || name
                .rsplit_once('.')
                .is_some_and(|it| is_among(it.1, SOURCES))
        {
            self.link.push(Linked::Source(self.sources.len()));
            self.sources.push(name.into());
        } else {
            self.link.push(Linked::Word(name));
        }
        Ok(())
    }

    fn add_flag(&mut self, flag: String, value: Option<String>, cwd: &Path) -> Result<()> {
        let whole = || [flag.clone()].into_iter().chain(value.clone());
        let after = |head: &str| Some(value.clone().unwrap_or(flag.strip_prefix(head)?.into()));
        let after = |head: &str| after(head).filter(|_| flag.starts_with(head));
        if let Some(options) = after("-fsycl-host-compiler-options=") {
            let words = shlex::split(&options).unwrap_or_default();
            for (flag, value) in Flags::default().split(&words, cwd)? {
                // The rest may be for another compiler. Both passes must see the same types.
                if starts(
                    &flag,
                    "-D -U -I -isystem -iquote -idirafter -include -fvisibility",
                ) {
                    self.add_flag(flag, value, cwd)?;
                }
            }
        } else if let Some(path) = after("-o") {
            self.output = Some(path.into());
        } else if let Some(path) = after("-MF") {
            self.depfile.path = Some(path.into());
        } else if let Some(target) = after("-MT").or(after("-MQ").map(|it| escaped(&it))) {
            self.depfile.targets.push(target);
        } else if is_among(&flag, "-MD -MMD") {
            (self.depfile.is_wanted, self.depfile.has_system_headers) = (true, flag == "-MD");
        } else if flag == "-MP" {
            self.depfile.has_phony_targets = true;
        } else if flag.ends_with("sycl-id-queries-fit-in-int") {
            self.has_large_ranges = flag.starts_with("-fno-");
        } else if flag == "-c" {
            self.only_compiles = true;
        } else if flag == "-fsycl-link" || flag.starts_with("-fsycl-link=") {
            self.links_device_code = true;
        } else if starts(&flag, "-fsycl-targets= -Xs -ftarget-register")
            && !flag.starts_with("-Xsp")
        {
            self.for_gpus.push(Vec::from_iter(whole()).join(" "));
        } else if flag.starts_with("-fsycl-default-sub-group-size") {
            self.flags.extend(whole());
        } else if flag != "-fsycl" && !starts(&flag, GPU) && !starts(&flag, IGNORED) {
            self.link.extend(whole().map(Linked::Word));
            if starts(&flag, HOST) {
                self.flags.extend(["-Xarch_host".to_owned(), flag]);
            } else if !starts(&flag, LINKER) && !is_among(&flag, "-v -T -e") {
                self.flags.extend(whole());
            }
        }
        Ok(())
    }

    /// The architecture that the source is told of, if it is compiled ahead of time: `emulated`,
    /// unless the targets leave that out. Then only the code for one of theirs would ever run.
    pub fn architecture(&self, emulated: &str) -> Option<String> {
        let words = self.for_gpus.iter().flat_map(|it| it.split(['=', ',']));
        let named = words.filter_map(|it| it.strip_prefix("intel_gpu_"));
        let named = Vec::from_iter(named.map(|it| it.replace("dg2_", "acm_")));
        let has_devices = self.for_gpus.iter().any(|it| it.contains("-device "));
        let may_be_it =
            |it: &String| it == emulated || it.starts_with(|c: char| c.is_ascii_digit());
        match has_devices || named.iter().any(may_be_it) {
            true => Some(emulated.into()),
            false => named.into_iter().next(),
        }
    }
}

/// A path as a Makefile has it.
pub(super) fn escaped(path: &str) -> String {
    path.replace(' ', "\\ ")
        .replace('#', "\\#")
        .replace('$', "$$")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<CommandLine> {
        CommandLine::read(&shlex::split(line).unwrap(), Path::new("")).unwrap()
    }

    #[test]
    fn the_real_compiler_answers_what_needs_no_device() {
        for line in [
            "-c a.cpp",
            "-fsycl --version",
            "-fsycl -E a.cpp",
            "-fsycl -v",
            "-fsycl -fno-sycl a.cpp",
        ] {
            assert!(read(line).is_none(), "{line}");
        }
    }

    #[test]
    fn the_source_is_told_an_architecture_that_it_is_built_for() {
        for (flags, wanted) in [
            ("", None),
            (
                "-fsycl-targets=spir64_gen -Xs '-device pvc,bmg'",
                Some("bmg_g21"),
            ),
            (
                "-fsycl-targets=intel_gpu_pvc,intel_gpu_bmg_g21",
                Some("bmg_g21"),
            ),
            ("-fsycl-targets=spir64,intel_gpu_pvc", Some("pvc")),
        ] {
            let line = read(&format!("-fsycl a.cpp {flags}")).unwrap();
            assert_eq!(line.architecture("bmg_g21").as_deref(), wanted, "{flags}");
        }
    }

    #[test]
    fn each_flag_goes_to_its_step() {
        let line = read(
            "-fsycl -fsycl-targets=spir64_gen -Xs '-device bmg' -Werror -I 'a b' -MMD -MFd.d -MQ 'a b.o' \
             '-fsycl-host-compiler-options=-DX=\"1 2\" -fabi-version=18' -fvisibility=hidden \
             -x c++ k.sycl -x none x.o m.cc -lm -oprogram",
        )
        .unwrap();
        assert_eq!(line.sources, ["k.sycl", "m.cc"].map(PathBuf::from));
        assert_eq!(
            line.flags,
            ["-I", "a b", "-DX=1 2", "-Xarch_host", "-fvisibility=hidden"]
        );
        assert_eq!(
            line.for_gpus,
            ["-fsycl-targets=spir64_gen", "-Xs -device bmg"]
        );
        let word = |text: &str| Linked::Word(text.into());
        let end = [
            Linked::Source(0),
            word("x.o"),
            Linked::Source(1),
            word("-lm"),
        ];
        assert!(line.link.ends_with(&end));
        assert_eq!(line.output, Some("program".into()));
        assert_eq!(line.depfile.path, Some("d.d".into()));
        assert_eq!(line.depfile.targets, ["a\\ b.o"]);
    }
}
