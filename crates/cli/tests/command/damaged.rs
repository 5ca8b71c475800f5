//! A damaged file is an error, never a panic.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tch_xpu_build::inspect::Report;

use super::*;

fn check<S: Strategy>(strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap();
}

fn library() -> Option<Vec<u8>> {
    Some(std::fs::read(&figures()?.0).unwrap())
}

fn number(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes[at..at + size]
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// Where the 64-byte section headers of the ELF file at `start` are.
fn section_headers(bytes: &[u8], start: usize) -> Vec<usize> {
    let (table, count) = (
        number(bytes, start + 0x28, 8),
        number(bytes, start + 0x3c, 2),
    );
    (1..count).map(|index| start + table + index * 64).collect()
}

#[test]
fn random_bytes_are_refused() {
    let starts: Vec<&[u8]> = vec![b"", b"\x7fELF\x02\x01\x01", b"MZ", b"!<arch>\n"];
    check(
        (
            prop::sample::select(starts),
            prop::collection::vec(any::<u8>(), 0..2000),
        ),
        |(start, rest)| {
            assert!(Report::of_bytes(&[start, &rest].concat(), None).is_err());
        },
    );
}

#[test]
fn a_truncated_library_is_refused() {
    let Some(bytes) = library() else { return };
    check(0..bytes.len(), |length| {
        assert!(Report::of_bytes(&bytes[..length], None).is_err())
    });
}

#[test]
fn absurd_section_sizes_are_refused_also_in_gpu_code() {
    const NO_BITS: usize = 8;
    let Some(bytes) = library() else { return };
    let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x7fELF\x02"));
    // The library itself is x86-64, and GPU code is machine 205.
    let starts: Vec<_> = starts
        .filter(|&at| [62, 205].contains(&number(&bytes, at + 18, 2)))
        .collect();
    assert!(starts.len() > 2);
    let headers = starts
        .iter()
        .flat_map(|&start| section_headers(&bytes, start));
    let headers: Vec<_> = headers
        .filter(|&at| number(&bytes, at + 4, 4) != NO_BITS)
        .collect();
    check(
        (
            prop::sample::select(headers),
            prop_oneof![1_u64 << 24.., Just(u64::MAX)],
        ),
        |(at, size)| {
            let mut damaged = bytes.clone();
            damaged[at + 32..at + 40].copy_from_slice(&size.to_le_bytes());
            assert!(Report::of_bytes(&damaged, None).is_err());
        },
    );
}

#[test]
fn overwritten_words_never_panic_or_invent_kernels() {
    let Some(bytes) = library() else { return };
    let word = prop_oneof![Just(0), Just(u64::MAX), 0..bytes.len() as u64, any::<u64>()];
    check(
        prop::collection::vec((any::<Index>(), word), 1..40),
        |changes| {
            let mut damaged = bytes.clone();
            for (place, word) in changes {
                let at = place.index(bytes.len() / 8) * 8;
                damaged[at..at + 8].copy_from_slice(&word.to_le_bytes());
            }
            if let Ok(report) = Report::of_bytes(&damaged, None) {
                assert!(report.kernels().count() <= 10);
            }
        },
    );
}

#[test]
fn the_command_names_the_file_and_the_fault() {
    for (path, fault) in [
        ("Cargo.toml", "neither an ELF nor a PE"),
        ("absent.so", "No such file"),
        ("src", "not a file"),
        ("/dev/zero", "not a file"),
    ] {
        let run = exits(1, tch_xpu("inspect").args([path, "--json"]));
        assert_has(&run.err, &[path, fault]);
        assert_eq!(run.out, "");
    }
}
