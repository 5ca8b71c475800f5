//! Atomic updates.

use crate::cases::{enabled, expect, random};

/// For each update of `(old, a, b)`: the row of memory afterwards, and the values returned.
fn rows<T: Copy + Default>(input: &[T], updates: &[&dyn Fn(T, T, T) -> T]) -> Vec<T> {
    let row = |update: &&dyn Fn(T, T, T) -> T| {
        let after = |i: usize| match enabled(i) {
            true => update(input[i], input[16 + i], input[32 + i]),
            false => input[i],
        };
        let returned = |i: usize| if enabled(i) { input[i] } else { T::default() };
        (0..16)
            .map(after)
            .chain((0..16).map(returned))
            .collect::<Vec<_>>()
    };
    updates.iter().flat_map(row).collect()
}

/// Makes half of the expected values of a comparison hold.
fn half_equal<T: Copy>(mut input: Vec<T>) -> Vec<T> {
    input.copy_within(..8, 32);
    input
}

macro_rules! integers {
    ($unsigned:ty, $signed:ty, $($case:literal),*) => {
        let input = half_equal(random::<$unsigned>(48, 10));
        let expected = rows(&input, &[
            &|old, _, _| old.wrapping_add(1),
            &|old, _, _| old.wrapping_sub(1),
            &|old, _, _| old,
            &|old, a, _| old.wrapping_add(a),
            &|old, a, _| old.wrapping_sub(a),
            &|old, a, _| old.min(a),
            &|old, a, _| old.max(a),
            &|old, a, _| old & a,
            &|old, a, _| old | a,
            &|old, a, _| old ^ a,
            &|_, a, _| a,
            &|old, new, wanted| if old == wanted { new } else { old },
            &|old, a, _| (old as $signed).min(a as $signed) as $unsigned,
            &|old, a, _| (old as $signed).max(a as $signed) as $unsigned,
        ]);
        $(expect("memory", $case, &input, &expected);)*
    };
}

#[test]
fn integer_updates_return_the_old_value() {
    integers!(u16, i16, "atomics_16", "slm_atomics_16");
    integers!(u32, i32, "atomics_32", "slm_atomics_32");
    integers!(u64, i64, "atomics_64");
}

#[test]
fn float_updates_return_the_old_value() {
    let input = half_equal(random::<f32>(48, 11));
    let updates: [&dyn Fn(f32, f32, f32) -> f32; 5] = [
        &|old, a, _| old + a,
        &|old, a, _| old - a,
        &|old, a, _| old.min(a),
        &|old, a, _| old.max(a),
        &|old, new, wanted| if old == wanted { new } else { old },
    ];
    expect("memory", "atomics_f32", &input, &rows(&input, &updates));
}

#[test]
fn no_update_is_lost_under_contention() {
    let input = random::<u32>(16 * 4096, 12);
    let count = |bin| input.iter().filter(|&x| x % 5 == bin).count() as u32;
    expect("memory", "histogram", &input, &[0, 1, 2, 3, 4].map(count));
}
