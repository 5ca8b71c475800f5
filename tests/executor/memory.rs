//! Blocks, gathers and scatters, in global memory and SLM.

use std::fmt::Debug;

use bytemuck::Pod;

use crate::cases::{enabled, expect, random};

fn for_width<T: Pod + PartialEq + Debug + From<u8>>() {
    let bits = 8 * size_of::<T>();
    let x: Vec<T> = bytemuck::pod_collect_to_vec(&random::<u8>(128 * size_of::<T>(), 8));
    let (zero, seven) = (T::from(0), T::from(7));
    let fifth = |lane: usize| 1 + 5 * lane;
    let gathered: Vec<_> = (0..16).map(|lane| x[fifth(lane)]).collect();
    let merge = |lane| if enabled(lane) { gathered[lane] } else { seven };
    let merged: Vec<_> = (0..16).map(merge).collect();

    let blocks = [&x[8..40], &x[3..22], &x[16..32], &[seven; 16]].concat();
    let loads = [&blocks[..], &gathered, &merged, &merged, &gathered];
    expect("memory", &format!("loads_{bits}"), &x, &loads.concat());

    let (mut stores, mut slm) = (vec![zero; 256], x.clone());
    stores[..16].copy_from_slice(&x[..16]);
    stores[17..24].copy_from_slice(&x[..7]);
    stores[32..48].copy_from_slice(&x[..16]);
    for lane in (0..16).filter(|&lane| enabled(lane)) {
        (stores[64 + fifth(lane)], stores[160 + fifth(lane)]) = (x[lane], x[lane]);
        slm[fifth(lane)] = zero;
    }
    expect("memory", &format!("stores_{bits}"), &x, &stores);

    let through_slm = [&merged[..], &x[16..48], &x[9..10], &slm[..64]];
    expect("memory", &format!("slm_{bits}"), &x, &through_slm.concat());
}

#[test]
fn every_form_moves_elements_of_every_width() {
    for_width::<u8>();
    for_width::<u16>();
    for_width::<u32>();
    for_width::<u64>();
}

#[test]
fn registers_hold_one_channel_after_another() {
    let x = random::<u32>(128, 9);
    let channels = |memory: &[u32], stride: usize, which: &[usize]| -> Vec<u32> {
        let channel = |c: usize| (0..16).map(move |lane| memory[stride * lane + c]);
        which.iter().flat_map(|&c| channel(c)).collect()
    };
    let interleaved = |count: usize| -> Vec<u32> {
        (0..16 * count)
            .map(|i| x[i % count * 16 + i / count])
            .collect()
    };
    let expected = [
        channels(&x, 8, &[0, 1, 2]),
        channels(&x, 8, &[1, 3]),
        interleaved(4),
        channels(&interleaved(4), 4, &[0, 2]),
        interleaved(2).repeat(3),
    ];
    expect("memory", "channels", &x, &expected.concat());
}

#[test]
fn slm_allocators_do_not_overlap() {
    let x: Vec<i32> = (0..16).map(|i| 10 * i).collect();
    let plus = |n| x.iter().map(move |v| v + n);
    let expected: Vec<_> = [2, 3, 0, 1].into_iter().flat_map(plus).collect();
    expect("memory", "slm_allocators", &x, &expected);
}
