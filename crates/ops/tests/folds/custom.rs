//! The public backbones, with the functors of `custom.cpp`.

use std::sync::LazyLock;

use tch_xpu::Library;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops::Custom;

use crate::cases::*;
use crate::indexing::{any_elements, any_list, widely};
use crate::support::Values::{Tame, Wild};
use crate::support::*;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| users_library("tests/folds/custom.cpp"));

fn custom(name: &str) -> Custom {
    // SAFETY: the backbones' macros define every dispatcher of the library.
    unsafe { Custom::new(&LIBRARY, name) }.unwrap()
}

#[test]
fn reduce_with_a_tiled_monoid() {
    let mut x = vec![0_i64; 5000];
    (x[0], x[2499], x[2500], x[4999]) = (1, 1 << 40, 4, 8);
    let (x, or) = (on_device(&x).view([2, 2500]), custom("bitwise_or"));
    let rows = or.reduce(&x, -1, false, Kind::Int64).unwrap();
    assert_eq!(integers(&rows), [1 + (1 << 40), 12]);
}

#[test]
fn reduce_gives_a_functor_the_indices_and_their_number() {
    let x = Spec::contiguous(Kind::Int, &[300, 3, 7], 1).make(Tame);
    let indices = Tensor::arange(2100, (Kind::Double, Device::Cpu)).view([300, 1, 7]);
    let wanted = (&x.theirs * indices).mean_dim(&[0, 2][..], true, None);
    let ours = custom("moment").reduce(&x.ours, [2, 0], true, Kind::Float);
    assert_close(&ours.unwrap(), &wanted.to_kind(Kind::Float), 4.0, "moment");
}

#[test]
fn scan_keeps_the_order() {
    let x = values(Kind::Uint8, 20_000, Wild, 1);
    let next = |number: &mut i64, digit: i64| {
        *number = number.wrapping_mul(31).wrapping_add(digit);
        Some(*number)
    };
    let wanted: Vec<i64> = integers(&x).into_iter().scan(0, next).collect();
    let ours = custom("digits").scan(&upload(&x), 0, Kind::Int64).unwrap();
    assert_eq!(integers(&ours), wanted);
}

#[test]
fn sort_by_a_key() {
    let (x, by) = (
        Spec::contiguous(Kind::Half, &[3, 2500], 1).make(Wild),
        custom("by_magnitude"),
    );
    let order = x.theirs.abs().argsort_stable(true, 1, true);
    for (k, ours) in [
        (2500, by.sort(&x.ours, 1, true)),
        (9, by.topk(&x.ours, 9, 1, true)),
    ] {
        let ((values, indices), order) = (ours.unwrap(), order.narrow(1, 0, k));
        assert_close(&indices, &order, 0.0, k);
        assert_close(&values, &x.theirs.gather(1, &order, false), 0.0, k);
    }
}

#[test]
fn indexing_with_a_functor() {
    let twice = custom("add_twice");
    for_all(30, any_elements(), |case| {
        let (x, source, index) = (case.x.make(Tame), case.source.make(Tame), case.index());
        let add = |x: &Tensor, s: &Tensor| x.f_scatter_add(case.dim, &index.theirs, &(s + s));
        let ours = twice.scatter(&x.ours, case.dim, &index.ours, &source.ours);
        assert_agrees(
            ours,
            widely([&x.theirs, &source.theirs], add),
            0.0,
            "scatter",
        );
    });
    for_all(30, any_list(), |case| {
        let (x, source, index) = (case.x.make(Tame), case.source.make(Tame), case.index());
        let add = |x: &Tensor, s: &Tensor| x.f_index_add(case.dim, &index.theirs, &(s + s));
        let ours = twice.index_reduce(&x.ours, case.dim, &index.ours, &source.ours);
        assert_agrees(
            ours,
            widely([&x.theirs, &source.theirs], add),
            0.0,
            "index_reduce",
        );
    });
}

#[test]
fn misuse() {
    let (x, kind) = (on_device(&[0_i64]), Kind::Int64);
    assert_refused(
        custom("digits").reduce(&x, 0, false, kind),
        "the reduce backbone",
    );
    assert_refused(custom("moment").scan(&x, 0, kind), "the scan backbone");
    assert_refused(custom("moment").sort(&x, 0, false), "the sort backbone");
    assert_refused(
        custom("moment").scatter(&x, 0, &x, &x),
        "the indexing backbone",
    );
    assert_refused(
        custom("idle").reduce(&x, 0, false, kind),
        "calls its backbone",
    );
}
