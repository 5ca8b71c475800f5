//! The instructions of whole sub-groups, against SPV_INTEL_2d_block_io, the extension for matrix
//! products, and the specification of vISA.

use half::f16;

use crate::cases::{expect, random};

const SOURCE: &str = "sub_groups";

#[test]
fn a_tile_is_loaded_multiplied_and_stored() {
    let numbers = Vec::from_iter(
        random::<u8>(24 * 32, 1)
            .iter()
            .map(|x| f32::from(x % 9) - 4.0),
    );
    let input = Vec::from_iter(numbers.iter().map(|&x| f16::from_f32(x).to_bits()));
    let at = |row: usize, column: usize| numbers[32 * row + 16 + column];
    let element = |i: usize| {
        (0..16)
            .map(|k| at(i / 16, k) * at(8 + k, i % 16))
            .sum::<f32>()
            + 1.0
    };
    let expected = Vec::from_iter((0..6 * 16).map(element));
    expect(SOURCE, "product_by_built_ins", &input, &expected);
    expect(SOURCE, "product_by_assembly", &input, &expected);
}

#[test]
fn each_lane_gets_its_part_of_a_block() {
    let input = random::<u8>(16 * 64, 2);
    let at = |row: usize, column: usize| *input.get(64 * row + column).unwrap_or(&0);
    let mut expected = Vec::new();
    for lane in 0..16 {
        // Two neighbouring bytes of each row, of which the last four are off the surface.
        expected.extend((0..16).map(|i| at(12 + i / 2, 4 + 2 * lane + i % 2)));
        // One block after the other.
        expected.extend((0..16).map(|i| at(1 + i / 2 % 4, 32 * (i / 8) + 2 * lane + i % 2)));
        // The lane's own row.
        expected.extend((0..16).map(|i| at(lane, 8 + i)));
    }
    expect(SOURCE, "lanes_of_blocks", &input, &expected);
}

#[test]
fn assembly_computes_on_regions() {
    let input = random::<u32>(16, 3);
    let of_lane = |&x: &u32| {
        let (signed, byte) = (x.cast_signed(), f32::from((x >> 8) as u8));
        let first = x << 3 ^ input[1];
        // E5M2 has three significant bits.
        let unit = (byte.max(1.0).log2().floor() - 2.0).exp2();
        let small = (byte / unit).round_ties_even() * unit;
        [
            first,
            (signed >> 4).cast_unsigned() & 0xf000_00ff,
            !(x >> 28),
            x & 0xf0f0 | first & !0xf0f0 | 1,
            signed.saturating_add(0x7000_0000).cast_unsigned(),
            (byte * byte - byte).to_bits(),
            (small / 2.0).to_bits(),
            if x as u8 >= 128 {
                99
            } else {
                signed.clamp(-7, 5).cast_unsigned()
            },
        ]
    };
    let expected = Vec::from_iter(input.iter().flat_map(of_lane));
    expect(SOURCE, "arithmetic", &input, &expected);
}

#[test]
fn lanes_reach_memory_together() {
    let input = Vec::from_iter(0..32);
    let reversed = Vec::from_iter((0..32).map(|i| i ^ 30));
    expect::<i32, i32>(SOURCE, "local_messages", &input, &reversed);
    let swapped = Vec::from_iter((0..32).map(|i| if i < 16 { 16 + 2 * i } else { i - 16 }));
    expect::<i32, i32>(SOURCE, "striped", &input, &swapped);
}
