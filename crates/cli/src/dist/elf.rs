//! What an ELF file tells the dynamic loader, and the edits in place that let a copy of it move.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use object::elf::{self, Dyn64, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, ReadRef, U64, bytes_of_slice};

/// From `bin` to `lib`. `tch_xpu_build` leaves room for it in every run path.
const SHIPPED: &str = "$ORIGIN/../lib";

/// Bytes to write over those of a copy.
pub struct Patch {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

pub struct Dynamic {
    pub is_program: bool,
    pub needed: Vec<String>,
    /// The N of the newest `GLIBC_2.N` that it asks for.
    pub glibc: u32,
    run_path: Option<RunPath>,
    entries: Vec<Dyn64<Le>>,
    /// Where those are in the file.
    offset: u64,
}

struct RunPath {
    text: String,
    /// `DT_RPATH` is inherited by all that the file loads, and `DT_RUNPATH` is not.
    entry: Dyn64<Le>,
    offset: u64,
    /// How many of its bytes are its alone. A linker may store a symbol's name as its tail.
    room: usize,
}

impl Dynamic {
    pub fn of_file(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.is_file(), "there is no such file");
        Self::parse(&ReadCache::new(File::open(path)?))
    }

    /// `data` may go on past the file's end.
    pub fn parse<'a>(data: impl ReadRef<'a>) -> anyhow::Result<Self> {
        let header = FileHeader64::<Le>::parse(data).ok();
        let header = header.filter(|header| header.e_machine(Le) == elf::EM_X86_64);
        let header = header.context("wanted an ELF file for x86-64, found something else")?;
        let sections = header.sections(Le, data)?;
        let is_dynamic =
            |section: &&elf::SectionHeader64<Le>| section.sh_type(Le) == elf::SHT_DYNAMIC;
        let (Some(section), Some((entries, link))) = (
            sections.iter().find(is_dynamic),
            sections.dynamic(Le, data)?,
        ) else {
            bail!("wanted a file that is linked dynamically, found no section for that");
        };
        let strings = sections.strings(Le, data, link)?;
        let string = |entry: &Dyn64<Le>| {
            let found = entry.val32(Le).and_then(|at| strings.get(at).ok());
            found.context("its dynamic section is damaged")
        };
        let text = |entry| anyhow::Ok(String::from_utf8_lossy(string(entry)?).into_owned());
        let tagged = |tag| entries.iter().filter(move |it| it.tag32(Le) == Some(tag));

        // Beside DT_RUNPATH, the loader ignores DT_RPATH.
        let mut run_path = None;
        if let Some(entry) = tagged(elf::DT_RUNPATH).chain(tagged(elf::DT_RPATH)).next() {
            let (start, length) = (entry.d_val(Le), string(entry)?.len());
            let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM)?;
            let names = symbols.iter().map(|symbol| u64::from(symbol.st_name(Le)));
            let within = names.filter_map(|name| usize::try_from(name.checked_sub(start)?).ok());
            run_path = Some(RunPath {
                text: text(entry)?,
                entry: *entry,
                offset: sections.section(link)?.sh_offset(Le) + start,
                room: within.fold(length + 1, usize::min),
            });
        }

        let mut glibc = 0;
        if let Some((mut files, _)) = sections.gnu_verneed(Le, data)? {
            while let Some((_, mut versions)) = files.next()? {
                while let Some(version) = versions.next()? {
                    let name = String::from_utf8_lossy(version.name(Le, strings)?);
                    let minor = name.strip_prefix("GLIBC_2.");
                    let minor = minor.and_then(|rest| rest.split('.').next()?.parse().ok());
                    glibc = glibc.max(minor.unwrap_or(0));
                }
            }
        }
        let mut segments = header.program_headers(Le, data)?.iter();
        Ok(Self {
            is_program: segments.any(|segment| segment.p_type(Le) == elf::PT_INTERP),
            needed: tagged(elf::DT_NEEDED).map(text).collect::<Result<_, _>>()?,
            glibc,
            run_path,
            entries: entries.to_vec(),
            offset: section.sh_offset(Le),
        })
    }

    /// The shared libraries whose whole files lie within `program`, as kernel libraries do.
    pub fn embedded_in(program: &[u8]) -> impl Iterator<Item = Self> {
        let starts = memchr::memmem::find_iter(program, &elf::ELFMAG).skip(1);
        starts.filter_map(|start| Self::parse(&program[start..]).ok())
    }

    /// The folders of its run path, for a file in the folder `origin`.
    pub fn dirs(&self, origin: &Path) -> Vec<PathBuf> {
        let expand = |dir: &str| match after_origin(dir) {
            Some(rest) => origin.join(rest.trim_start_matches('/')),
            None => dir.into(),
        };
        let dirs = self.run_path.iter().flat_map(|it| it.text.split(':'));
        dirs.filter(|dir| !dir.is_empty()).map(expand).collect()
    }

    /// Makes `lib` the whole run path, as a `DT_RPATH`. That also serves the libraries that the
    /// program opens later, and goes before `LD_LIBRARY_PATH`.
    pub fn as_shipped_program(&self) -> anyhow::Result<Vec<Patch>> {
        let Some(run_path) = self.run_path.as_ref().filter(|it| it.room > SHIPPED.len()) else {
            bail!(
                "wanted a run path of {} bytes or more to replace, found {}\n  fix: call \
                 `tch_xpu_build::run_path()` in the build script of the program's crate",
                SHIPPED.len(),
                (self.run_path.as_ref()).map_or("none".to_owned(), |it| format!("`{}`", it.text)),
            );
        };
        let mut bytes = Vec::from(SHIPPED);
        bytes.resize(run_path.room, 0);
        let entry = Dyn64 {
            d_tag: U64::new(Le, elf::DT_RPATH.into()),
            ..run_path.entry
        };
        let offset = run_path.offset;
        Ok(vec![
            Patch { offset, bytes },
            self.with_run_path(Some(entry)),
        ])
    }

    /// Takes away a run path that would leave the gathered folder or miss its `lib`, so that the
    /// program's applies. Any other library stays as it is.
    pub fn as_shipped_library(&self) -> Option<Patch> {
        let run_path = self.run_path.as_ref()?;
        let places: Option<Vec<_>> = run_path.text.split(':').map(place_in_folder).collect();
        let inherits = run_path.entry.tag32(Le) == Some(elf::DT_RPATH);
        let serves = places.is_some_and(|all| inherits || all.contains(&vec!["lib"]));
        (!serves).then(|| self.with_run_path(None))
    }

    fn with_run_path(&self, entry: Option<Dyn64<Le>>) -> Patch {
        let is_other =
            |it: &Dyn64<Le>| !matches!(it.tag32(Le), Some(elf::DT_RPATH | elf::DT_RUNPATH));
        let others = self.entries.iter().copied().filter(is_other);
        let mut bytes = bytes_of_slice(&Vec::from_iter(entry.into_iter().chain(others))).to_vec();
        // Zeros are DT_NULL.
        bytes.resize(size_of_val(&*self.entries), 0);
        let offset = self.offset;
        Patch { offset, bytes }
    }
}

fn after_origin(dir: &str) -> Option<&str> {
    let rest = (dir.strip_prefix("$ORIGIN")).or_else(|| dir.strip_prefix("${ORIGIN}"))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// Where a library in `lib` would look for `dir`; `None` if that is outside the gathered folder.
fn place_in_folder(dir: &str) -> Option<Vec<&str>> {
    let mut place = vec!["lib"];
    for part in after_origin(dir)?.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = place.pop()?,
            name => place.push(name),
        }
    }
    Some(place)
}
