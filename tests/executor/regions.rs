//! Regions, views, indirect access and masks.

use crate::cases::{enabled, expect, random};

fn strided(first: i32, stride: i32, count: i32) -> Vec<i32> {
    (0..count).map(|i| first + stride * i).collect()
}

fn rows(first: i32, row_stride: i32, rows: i32, stride: i32, count: i32) -> Vec<i32> {
    let row = |row| strided(first + row * row_stride, stride, count);
    (0..rows).flat_map(row).collect()
}

#[test]
fn reads_take_the_elements_of_their_region() {
    let expected = [
        strided(5, 1, 8),
        strided(3, 2, 16),
        strided(9, 7, 5),
        vec![77; 8],
        strided(2, 3, 4),
        strided(10 + 3, 3 * 2, 4),
        rows(6, 20, 3, 2, 4),
        rows(16 + 2, 2 * 16, 3, 3, 4),
        strided(7 * 16, 1, 16),
        strided(4, 16, 16),
        strided(10, 1, 8),
        strided(2 * 8 * 2, 2, 8),
        strided(250, -31, 8),
        vec![201],
    ];
    expect(
        "registers",
        "region_reads",
        &strided(0, 1, 256),
        &expected.concat(),
    );
}

#[test]
fn writes_change_their_region_and_nothing_else() {
    let mut v = [0; 128];
    let mut write = |places: Vec<i32>, first: i32, masked: bool| {
        for (lane, place) in places.into_iter().enumerate() {
            if !masked || enabled(lane) {
                v[place as usize] = first + lane as i32;
            }
        }
    };
    write(strided(2, 1, 4), 1, false);
    write(strided(8, 3, 5), 1, false);
    write(strided(24 + 2, 4, 4), 5, false);
    write(rows(4 * 16 + 1, 16, 2, 4, 2), 9, false);
    write(strided(96, 1, 8), 1, true);
    write(strided(120, -3, 4), 13, true);
    (v[90], v[91], v[127]) = (1 << 16, 1 << 16, 99);
    (v[2], v[3]) = (41, 42);
    expect("registers", "region_writes", &strided(0, 1, 256), &v);
}

#[test]
fn masks_pack_unpack_and_reduce() {
    let input = random::<u32>(32, 1);
    let packed = (0..32).map(|i| (input[i] & 1) << i).sum();
    let mut expected = vec![packed, 1 + 4];
    expected.extend((0..32).map(|i| input[0] >> i & 1));
    expect("registers", "masks", &input, &expected);
}
