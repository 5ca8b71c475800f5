//! Indexing against ATen's.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::cases::*;
use crate::support::Values::{Tame, Wild};
use crate::support::*;

/// A tensor, one of its dims, an index for it, and a source for that.
#[derive(Clone, Debug)]
pub struct Case {
    pub x: Spec,
    pub dim: i64,
    pub index: Spec,
    pub source: Spec,
}

impl Case {
    /// Indices that are in range, and often equal.
    pub fn index(&self) -> Pair {
        let position = self.dim.rem_euclid(self.x.sizes.len().max(1) as i64) as usize;
        let size = self.x.sizes.get(position).map_or(1, |&size| size.max(1));
        let mut index = self.index.make(Wild);
        let in_range = index.storages[1].remainder(size);
        index.storages.iter_mut().for_each(|x| x.copy_(&in_range));
        index
    }
}

/// Gives the shapes of the index and of the source: from the tensor's, the position of the dim, a
/// number of indices, and a small number for each dim.
type Shapes = fn(&[i64], usize, i64, &[i64]) -> [Vec<i64>; 2];

fn any_case(shapes: Shapes) -> impl Strategy<Value = Case> {
    let count = prop_oneof![1 => Just(0), 12 => 1..9_i64, 3 => Just(70)];
    let parts = (
        any_shape().prop_shuffle(),
        any_kind(),
        -12..12_i64,
        count,
        vec(0..2_i64, 4),
    );
    parts.prop_flat_map(move |(sizes, kind, dim, count, small)| {
        let rank = sizes.len().max(1) as i64;
        let position = dim.rem_euclid(rank) as usize;
        let count = if sizes.get(position) == Some(&0) {
            0
        } else {
            count
        };
        let [index, source] = shapes(&sizes, position, count, &small);
        let index = any_layout(index, select(&[Kind::Int64, Kind::Int][..]));
        let dim = dim.rem_euclid(rank) - if dim < 0 { rank } else { 0 };
        (
            any_layout(sizes, Just(kind)),
            index,
            any_layout(source, Just(kind)),
        )
            .prop_map(move |(x, index, source)| Case {
                x,
                dim,
                index,
                source,
            })
    })
}

/// A list of indices, and a slice for each.
pub fn any_list() -> impl Strategy<Value = Case> {
    any_case(|sizes, dim, count, small| {
        let count = if sizes.is_empty() { 1 } else { count };
        let slice = |(d, &size)| if d == dim { count } else { size };
        let index = if (count, small[0]) == (1, 1) {
            vec![]
        } else {
            vec![count]
        };
        [index, sizes.iter().enumerate().map(slice).collect()]
    })
}

/// An index for each element, which may be smaller than the tensor and the source.
pub fn any_elements() -> impl Strategy<Value = Case> {
    any_case(|sizes, dim, count, small| {
        let within = |d: usize| (sizes[d] - small[d]).max(sizes[d].min(1));
        let size = |d| if d == dim { count } else { within(d) };
        let larger = (0..sizes.len()).map(|d| size(d) + small[3 - d]);
        [(0..sizes.len()).map(size).collect(), larger.collect()]
    })
}

/// ATen's CPU kernels round 16-bit floats after each addition, and ours once.
pub fn widely(
    [x, source]: [&Tensor; 2],
    op: impl Fn(&Tensor, &Tensor) -> Result<Tensor, tch_xpu::tch::TchError>,
) -> Result<Tensor, tch_xpu::tch::TchError> {
    let wide = if FLOATS.contains(&x.kind()) {
        Kind::Float
    } else {
        x.kind()
    };
    Ok(op(&x.to_kind(wide), &source.to_kind(wide))?.to_kind(x.kind()))
}

#[test]
fn index_select() {
    for_all(400, any_list(), |case| {
        let (x, index) = (case.x.make(Wild), case.index());
        let theirs = x.theirs.f_index_select(case.dim, &index.theirs);
        assert_same(
            ops::index_select(&x.ours, case.dim, &index.ours),
            theirs,
            "index_select",
        );
    });
}

#[test]
fn index_select_of_rows_at_every_alignment() {
    let index = Tensor::from_slice(&[4_i64, 0, 4, 2]);
    for kind in [Kind::Uint8, Kind::Half, Kind::Int64] {
        for (columns, offset) in [1, 2, 4, 8, 16, 32, 64]
            .map(|n| [(3 * n, 0), (128, n)])
            .concat()
        {
            let spec = Spec {
                offset,
                ..Spec::contiguous(kind, &[5, columns], 2)
            };
            let x = spec.make(Wild);
            let ours = ops::index_select(&x.ours, 0, &upload(&index));
            assert_same(ours, x.theirs.f_index_select(0, &index), spec);
        }
    }
}

#[test]
fn gather() {
    for_all(300, any_elements(), |case| {
        let (x, index) = (case.x.make(Wild), case.index());
        let theirs = x.theirs.f_gather(case.dim, &index.theirs, false);
        assert_same(
            ops::gather(&x.ours, case.dim, &index.ours, false),
            theirs,
            "gather",
        );
    });
}

#[test]
fn scatter() {
    for_all(300, any_elements(), |case| {
        let (x, source, index) = (case.x.make(Wild), case.source.make(Wild), case.index());
        let (dim, ours, theirs) = (case.dim, &index.ours, &index.theirs);
        let wanted = x.theirs.f_scatter(dim, theirs, &source.theirs);
        assert_agrees(
            ops::scatter(&x.ours, dim, ours, &source.ours),
            wanted,
            0.0,
            "scatter",
        );
        let wanted = x.theirs.f_scatter_value(dim, theirs, 7.3);
        assert_agrees(
            ops::scatter_value(&x.ours, dim, ours, 7.3),
            wanted,
            0.0,
            "a value",
        );
        assert_same(
            Ok(download(&x.storages[0])),
            Ok(x.storages[1].copy()),
            "the input",
        );
    });
}

#[test]
fn scatter_add() {
    for_all(200, any_elements(), |case| {
        let (x, source, index) = (
            summable(&case.x, None),
            case.source.make(Tame),
            case.index(),
        );
        let add = |x: &Tensor, source: &Tensor| x.f_scatter_add(case.dim, &index.theirs, source);
        let ours = ops::scatter_add(&x.ours, case.dim, &index.ours, &source.ours);
        assert_agrees(
            ours,
            widely([&x.theirs, &source.theirs], add),
            0.0,
            "scatter_add",
        );
    });
}

#[test]
fn index_add() {
    for_all(300, any_list(), |case| {
        let (x, source, index) = (
            summable(&case.x, None),
            case.source.make(Tame),
            case.index(),
        );
        let add = |x: &Tensor, source: &Tensor| x.f_index_add(case.dim, &index.theirs, source);
        let ours = ops::index_add(&x.ours, case.dim, &index.ours, &source.ours);
        assert_agrees(
            ours,
            widely([&x.theirs, &source.theirs], add),
            0.0,
            "index_add",
        );
    });
}

/// Asserts that a write to the tensor of `case` leaves its storage as ATen's `wanted` result would.
#[track_caller]
fn assert_in_place(
    case: &Case,
    ours: impl Fn(&mut Tensor) -> tch_xpu::Result<()>,
    wanted: impl Fn(&Tensor) -> Result<Tensor, tch_xpu::tch::TchError>,
) {
    let mut x = summable(&case.x, None);
    let outcome = ours(&mut x.ours);
    if case.x.repeats() && x.theirs.numel() != 0 {
        assert_refused(outcome, "elements lie apart");
    } else if x.theirs.numel() != 0 {
        outcome.unwrap();
        let wanted = wanted(&x.theirs).unwrap();
        x.theirs.copy_(&wanted);
    }
    assert_close(&x.storages[0], &x.storages[1], 0.0, case);
}

#[test]
fn in_place_on_any_strides() {
    for_all(100, any_elements(), |case| {
        let (dim, index, source) = (case.dim, case.index(), case.source.make(Tame));
        assert_in_place(
            &case,
            |x| ops::scatter_(x, dim, &index.ours, &source.ours),
            |x| x.f_scatter(dim, &index.theirs, &source.theirs),
        );
        assert_in_place(
            &case,
            |x| ops::scatter_value_(x, dim, &index.ours, 7),
            |x| x.f_scatter_value(dim, &index.theirs, 7),
        );
        let add = |x: &Tensor, source: &Tensor| x.f_scatter_add(dim, &index.theirs, source);
        assert_in_place(
            &case,
            |x| ops::scatter_add_(x, dim, &index.ours, &source.ours),
            |x| widely([x, &source.theirs], add),
        );
    });
    for_all(100, any_list(), |case| {
        let (dim, index, source) = (case.dim, case.index(), case.source.make(Tame));
        let add = |x: &Tensor, source: &Tensor| x.f_index_add(dim, &index.theirs, source);
        assert_in_place(
            &case,
            |x| ops::index_add_(x, dim, &index.ours, &source.ours),
            |x| widely([x, &source.theirs], add),
        );
        let last = case.x.sizes.len().saturating_sub(1);
        let mask = Spec::contiguous(Kind::Bool, &case.x.sizes[last..], 3).make(Tame);
        assert_in_place(
            &case,
            |x| ops::masked_fill_(x, &mask.ours, 7),
            |x| x.f_masked_fill(&mask.theirs, 7),
        );
    });
}

#[test]
fn what_overlaps_the_tensor_counts_as_read_first() {
    let written = |write: fn(&mut Tensor, &Tensor) -> tch_xpu::Result<()>| {
        let x = on_device(&[2_i64, 0, 3, 1]);
        write(&mut x.shallow_clone(), &x).unwrap();
        integers(&x)
    };
    assert_eq!(
        written(|x, own| ops::scatter_(x, 0, own, own)),
        [0, 1, 2, 3]
    );
    assert_eq!(
        written(|x, own| ops::index_add_(x, 0, own, own)),
        [2, 1, 5, 4]
    );
    assert_eq!(written(|x, own| ops::scatter_value_(x, 0, own, 9)), [9; 4]);

    let truths = on_device(&[true; 300]);
    ops::masked_fill_(&mut truths.shallow_clone(), &truths.get(0), false).unwrap();
    assert_eq!(integers(&truths), [0; 300]);
}

#[test]
fn many_repeated_indices_are_taken_in_order() {
    for (size, kind) in [1, 256, 257, 70_000]
        .into_iter()
        .zip(KINDS.into_iter().step_by(2))
    {
        let index = values(Kind::Int64, 6000, Wild, 1).remainder(size);
        let [x, source] = [size, 6000].map(|n| Spec::contiguous(kind, &[n], 8).make(Tame));
        let add = |x: &Tensor, source: &Tensor| x.f_index_add(0, &index, source);
        let ours = ops::index_add(&x.ours, 0, &upload(&index), &source.ours);
        assert_agrees(ours, widely([&x.theirs, &source.theirs], add), 0.0, size);
        let ours = ops::scatter(&x.ours, 0, &upload(&index), &source.ours);
        assert_same(ours, x.theirs.f_scatter(0, &index, &source.theirs), size);
    }
}

#[test]
fn index_add_with_an_empty_index_changes_nothing() {
    for kind in KINDS {
        let x = Spec::contiguous(kind, &[4, 3], 1).make(Wild);
        let source = upload(&Tensor::zeros([0, 3], (kind, Device::Cpu)));
        let ours = ops::index_add(&x.ours, 0, &on_device::<i64>(&[]), &source);
        assert_same(ours, Ok(x.theirs), kind);
    }
}

#[test]
fn an_index_out_of_range_is_an_error() {
    let [x, source] = [5, 3000].map(|n| Spec::contiguous(Kind::Float, &[n], 1).make(Tame).ours);
    for bad in [5, -1, i32::MIN.into(), (1 << 32) + 1, i64::MAX, i64::MIN] {
        let mut indices = vec![4; 3000];
        indices[2999] = bad;
        let narrow = i32::try_from(bad).map(|_| Tensor::from_slice(&indices).to_kind(Kind::Int));
        for index in narrow.iter().map(upload).chain([on_device(&indices)]) {
            let words = &format!("wanted one from 0 to 4 for dim 0, found {bad}");
            assert_refused(ops::index_select(&x, 0, &index), words);
            assert_refused(ops::gather(&x, 0, &index, false), words);
            assert_refused(ops::scatter(&x, 0, &index, &source), words);
            assert_refused(ops::scatter_value(&x, 0, &index, 1), words);
            assert_refused(ops::scatter_add(&x, 0, &index, &source), words);
            assert_refused(ops::index_add(&x, 0, &index, &source), words);
            let mut own = upload(&download(&x));
            assert_refused(ops::scatter_(&mut own, 0, &index, &source), words);
            assert_refused(ops::scatter_value_(&mut own, 0, &index, 1), words);
            assert_refused(ops::index_add_(&mut own, 0, &index, &source), words);
            assert_eq!(reals(&own), reals(&x));
        }
    }
    let first = on_device(&[0_i64]);
    assert_refused(
        ops::index_select(&x.narrow(0, 0, 0), 0, &first),
        "whose size is 0",
    );
    // Nothing of the errors is left on the device.
    xpu().synchronize().unwrap();
    assert_eq!(
        reals(&ops::index_select(&x, 0, &first).unwrap()),
        reals(&x)[..1]
    );
}

#[test]
fn masked_fill() {
    let operands = |shape: Vec<i64>| {
        let mask = broadcasting(shape.clone(), Just(Kind::Bool));
        (broadcasting(shape, any_kind()), mask)
    };
    let numbers = select(&[0.0, 2.7, 300.0, 1e6, f64::NEG_INFINITY][..]);
    let cases = (any_shape().prop_flat_map(operands), numbers);
    for_all(300, cases, |((x, mask), value)| {
        let (x, mask) = (x.make(Wild), mask.make(Tame));
        // With a number, tch would panic where ATen refuses.
        let theirs = x
            .theirs
            .f_masked_fill_tensor(&mask.theirs, &Tensor::from(value));
        assert_agrees(
            ops::masked_fill(&x.ours, &mask.ours, value),
            theirs,
            0.0,
            "masked_fill",
        );
    });
}

#[test]
fn more_dims_than_a_kernel_takes() {
    let case = Case {
        x: many_dims(Kind::Float),
        dim: 4,
        index: many_dims(Kind::Int64),
        source: Spec::contiguous(Kind::Float, &[2; 11], 1),
    };
    let (x, source, index) = (case.x.make(Tame), case.source.make(Tame), case.index());
    let theirs = x.theirs.f_gather(4, &index.theirs, false);
    assert_same(
        ops::gather(&x.ours, 4, &index.ours, false),
        theirs,
        "gather",
    );
    let theirs = x.theirs.f_scatter(4, &index.theirs, &source.theirs);
    assert_same(
        ops::scatter(&x.ours, 4, &index.ours, &source.ours),
        theirs,
        "scatter",
    );
}

/// Contiguous rows from 1024 elements on take ESIMD kernels, whose last tile may be short.
#[test]
fn long_rows_of_every_kind() {
    let xpu = tch_xpu_testing::xpu();
    let on = |x: &Tensor| tch_xpu::XpuTensor::to_xpu(x, &xpu).unwrap();
    let kinds = [Kind::Float, Kind::Half, Kind::Int, Kind::Int64, Kind::Uint8];
    for (kind, index_kind) in kinds.into_iter().zip([Kind::Int64, Kind::Int].repeat(3)) {
        for columns in [67, 1104, 2049] {
            let below = |end, sizes: &[i64], kind| Tensor::randint(end, sizes, (kind, Device::Cpu));
            // Sums of these are exact in every kind.
            let whole = below(8, &[2, 20, columns + 16], kind);
            let [x, ours] = [&whole, &on(&whole)].map(|it| it.narrow(2, 16, columns));
            let (list, source) = (
                below(20, &[30], index_kind),
                below(8, &[2, 30, columns], kind),
            );
            let each = below(columns, &[2, 19, columns + 3], index_kind);
            let what = (kind, columns);
            assert_same(
                ops::index_select(&ours, 1, &on(&list)),
                x.f_index_select(1, &list),
                what,
            );
            let sums = ops::index_add(&ours, 1, &on(&list), &on(&source));
            assert_same(sums, x.f_index_add(1, &list, &source), what);
            let picked = x.f_gather(2, &each.to_kind(Kind::Int64), false);
            assert_same(ops::gather(&ours, 2, &on(&each), false), picked, what);
            for wrong in [columns, -1] {
                let _ = each.view(-1).get(-1).fill_(wrong);
                let refused = ops::gather(&ours, 2, &on(&each), false).unwrap_err();
                assert!(
                    refused.to_string().contains(&format!("found {wrong}")),
                    "{refused}"
                );
            }
        }
    }
}
