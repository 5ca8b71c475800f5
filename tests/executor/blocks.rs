//! 2-D blocks, at corners on, over and beyond each edge of their surface.

use crate::cases::{expect, random};

const WIDTH: i32 = 96;
const HEIGHT: i32 = 40;
const PITCH: i32 = 128;

/// In bytes and rows.
fn corners() -> impl Iterator<Item = (i32, i32)> {
    (0..16).map(|id| (id % 4 * 40 - 16, id / 4 * 13 - 3))
}

fn place(x: i32, y: i32) -> Option<usize> {
    ((0..WIDTH).contains(&x) && (0..HEIGHT).contains(&y)).then(|| (y * PITCH + x) as usize)
}

/// The column and row of each element of the registers, for blocks of `w` by `h`.
fn plain(w: i32, h: i32, blocks: i32) -> Vec<(i32, i32)> {
    (0..blocks * w * h)
        .map(|i| (i / (w * h) * w + i % w, i / w % h))
        .collect()
}

fn vnni(w: i32, h: i32, blocks: i32, pack: i32) -> Vec<(i32, i32)> {
    let packed = plain(w, h / pack, blocks).into_iter();
    packed
        .flat_map(|(x, y)| (0..pack).map(move |i| (x, y * pack + i)))
        .collect()
}

fn transposed(w: i32, h: i32) -> Vec<(i32, i32)> {
    (0..w * h).map(|i| (i / h, i % h)).collect()
}

#[test]
fn loads_give_their_order_and_zeros_off_the_surface() {
    let surface = random::<u8>((HEIGHT * PITCH) as usize, 13);
    let cases = [
        ("plain_8", 1, plain(32, 8, 2)),
        ("plain_16_padded", 2, plain(12, 4, 2)),
        ("plain_64", 8, plain(4, 5, 1)),
        ("vnni_8", 1, vnni(16, 32, 1, 4)),
        ("vnni_16", 2, vnni(16, 16, 2, 2)),
        ("transposed_32", 4, transposed(8, 16)),
        ("transposed_32_padded", 4, transposed(3, 6)),
        ("old_plain_16", 2, plain(16, 8, 2)),
        ("old_vnni_16", 2, vnni(16, 16, 1, 2)),
        ("old_transposed_32", 4, transposed(8, 8)),
    ];
    for (case, size, elements) in cases {
        let mut expected = Vec::new();
        for (left, top) in corners() {
            for (x, y) in &elements {
                let byte = |i| place(left + x * size + i, top + y).map_or(0, |at| surface[at]);
                expected.extend((0..size).map(byte));
            }
        }
        expect("blocks", case, &surface, &expected);
    }
}

#[test]
fn stores_stay_on_the_surface() {
    let block = random::<u16>(128, 14);
    for (case, width) in [("store_padded", 12), ("old_store", 16)] {
        let surface = |(left, top)| {
            let mut surface = vec![0; (HEIGHT * PITCH / 2) as usize];
            for (&value, (x, y)) in block.iter().zip(plain(width, 8, 1)) {
                if let Some(at) = place(left + 2 * x, top + y) {
                    surface[at / 2] = value;
                }
            }
            surface
        };
        expect(
            "blocks",
            case,
            &block,
            &corners().flat_map(surface).collect::<Vec<_>>(),
        );
    }
}
