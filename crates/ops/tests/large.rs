//! Offsets past 4 GiB, and attention's memory, on the CPU executor.
#![cfg(target_os = "linux")]

use std::sync::Mutex;

use tch_xpu::Xpu;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops::{self as ops, Pairs};
use tch_xpu_testing::memory;

const HALF: (Kind, Device) = (Kind::Half, Device::Cpu);
const COLS: i64 = 4096;
/// The first 2^19 rows are 4 GiB, and 2^31 elements.
const ROWS: i64 = (1 << 19) + 8;

/// The tests take turns, since one measures the process's memory.
static TURN: Mutex<()> = Mutex::new(());

fn last_rows(matrix: &Tensor) -> Tensor {
    matrix.narrow(0, -16, 16)
}

/// Sums of their products are exact, in whatever order a kernel takes them for a shape.
fn whole(shape: [i64; 2]) -> Tensor {
    Tensor::randint_low(-4, 5, shape, HALF)
}

/// The same rows give the same bits, wherever they lie. The other tests say that those are right.
#[test]
#[ignore = "needs 5 GiB of memory"]
fn rows_past_4_gib_are_like_any_others() {
    let _turn = TURN.lock();
    // Pages that nothing writes take no memory.
    let (huge, small) = (Tensor::empty([ROWS, COLS], HALF), whole([16, COLS]));
    last_rows(&huge).copy_(&small);
    let x = whole([2, COLS]);
    let table = Tensor::randn([1, 64], (Kind::Float, Device::Cpu));
    let same = |name: &str, op: &dyn Fn(&Tensor) -> tch_xpu::Result<Tensor>| {
        assert!(
            last_rows(&op(&huge).unwrap()).equal(&op(&small).unwrap()),
            "{name}"
        );
    };
    same("rms_norm", &|rows| ops::rms_norm(rows, &x.get(0), 1e-5));
    same("softmax", &ops::softmax);
    same("gelu", &ops::gelu);
    same("silu_mul", &|rows| ops::silu_mul(rows, rows));
    same("rope", &|rows| {
        ops::rope(&rows.view([-1, 1, 32, 128]), &table, &table, Pairs::Halves)
    });
    same("one row", &|rows| ops::linear(&x.get(0), rows, None));
    same("linear", &|rows| Ok(ops::linear(&x, rows, None)?.tr()));
    let narrow = whole([COLS, 32]);
    same("gemm", &|rows| ops::gemm(rows, &narrow));
    same("linear's x", &|rows| {
        ops::linear(rows, &narrow.view([32, COLS]), None)
    });

    // The second of two batches lies past 4 GiB.
    let heads = huge.as_strided([2, 1, 32, 128], [(ROWS - 1) * COLS, 0, 128, 1], None);
    let alone = small.get(15).view([1, 1, 32, 128]);
    for queries in [1, 32] {
        let attend = |x: &Tensor| ops::attention(&x.narrow(2, 0, queries), x, x, false, None);
        assert!(
            attend(&heads)
                .unwrap()
                .get(1)
                .equal(&attend(&alone).unwrap().get(0))
        );
    }

    // A single surface must stay below 4 GiB.
    let one_head = huge.view([1, 1, -1, 256]).narrow(3, 0, 128);
    let refusals = [
        ops::gemm(&Tensor::empty([2, ROWS], HALF), &huge),
        ops::attention(&alone, &one_head, &one_head, false, None),
    ];
    for refusal in refusals {
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains("<= 2147483647"), "{message}");
    }
}

#[test]
#[ignore = "needs 5 GiB of memory"]
fn quantised_weights_past_4_gib_are_like_any_others() {
    let _turn = TURN.lock();
    let (bytes, u8) = (COLS / 32 * 18, (Kind::Uint8, Device::Cpu));
    // Bytes below 64 make finite scales.
    let (huge, small) = (
        Tensor::empty([(1 << 32) / bytes + 8, bytes], u8),
        Tensor::randint(64, [16, bytes], u8),
    );
    last_rows(&huge).copy_(&small);
    let x = Tensor::randn([COLS], HALF);
    let [far, near] = [&huge, &small].map(|weight| ops::linear_q4_0(&x, weight, None).unwrap());
    assert!(last_rows(&far).equal(&near));
}

#[test]
#[ignore = "needs 2 GiB of memory"]
fn more_elements_than_one_launch_takes() {
    let _turn = TURN.lock();
    let mut x = ops::full([(1 << 31) + 101], 7, (Kind::Uint8, &Xpu::cpu().unwrap())).unwrap();
    ops::add_scalar_(&mut x, 2).unwrap();
    let (least, most) = x.aminmax(None, false);
    assert_eq!([least, most].map(|x| x.int64_value(&[])), [9, 9]);
}

#[test]
fn attention_takes_no_memory_for_its_scores() {
    let _turn = TURN.lock();
    let added_kib = |length: i64| {
        let x = Tensor::randn([1, 1, length, 64], HALF);
        let attend = || ops::attention(&x, &x, &x, false, None).unwrap();
        memory::peak_growth(attend).unwrap().1 / 1024.0
    };
    // The first call loads the library and starts the threads.
    added_kib(1024);
    // The result is 1 MiB. The scores would be 128 MiB even in f16.
    let added = added_kib(8192);
    assert!(added < 8192.0, "{added} KiB");
}
