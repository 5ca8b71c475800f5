//! A CRC-32 of what the loader maps, which would crash the process if it were damaged.
//!
//! It survives `strip`, `patchelf` and signing: it covers no header and no unloaded section, and of
//! the tables that those tools rewrite it covers only the meaning.

use super::LibraryError;
use super::binary::Binary;

/// The section that holds an image's checksum, in 4 bytes. Older libraries have none.
pub const CHECKSUM_SECTION: &str = ".tchsum";

/// How the names of the sections begin whose bytes do not count.
const LEFT_OUT: [&str; 5] = [CHECKSUM_SECTION, ".dyn", ".gnu.version", ".note", ".interp"];

/// Fills in the checksum of an image that has just been linked.
pub fn seal(image: &mut [u8]) -> Result<(), LibraryError> {
    let binary = Binary::parse(image)?;
    let lost = || LibraryError::damaged(format!("the linker has dropped {CHECKSUM_SECTION}"));
    let stored = stored(&binary).ok_or_else(lost)?;
    let (at, sum) = (stored.as_ptr().addr() - image.as_ptr().addr(), of(&binary));
    image[at..at + sum.len()].copy_from_slice(&sum);
    Ok(())
}

pub(super) fn verify(binary: &Binary) -> Result<(), LibraryError> {
    match stored(binary).is_none_or(|stored| *stored == of(binary)) {
        true => Ok(()),
        false => Err(LibraryError::damaged(
            "its contents do not match its checksum",
        )),
    }
}

fn stored<'a>(binary: &Binary<'a>) -> Option<&'a [u8; 4]> {
    binary.section(CHECKSUM_SECTION)?.first_chunk()
}

fn of(binary: &Binary) -> [u8; 4] {
    let counts = |name: &[u8]| {
        !LEFT_OUT
            .iter()
            .any(|head| name.starts_with(head.as_bytes()))
    };
    let loaded = binary
        .sections
        .iter()
        .filter(|it| it.address != 0 && counts(it.name));
    let mut loaded = Vec::from_iter(loaded);
    loaded.sort_by_key(|section| section.name);
    let mut sum = binary.tables.clone();
    loaded.iter().for_each(|section| sum.update(section.data));
    sum.finalize().to_le_bytes()
}
