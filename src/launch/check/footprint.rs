//! Which bytes a strided tensor has, and whether two have any in common.

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::MAX_STRIDES;

/// The search gives up after so many steps. Views of one tensor take a few.
const MAX_STEPS: u32 = 1 << 22;

/// Where a tensor's elements lie. It is not empty, and its span fits an `isize`.
#[derive(Clone, Debug)]
pub(crate) struct Footprint {
    pub address: usize,
    pub element: usize,
    /// Each size with its stride, in elements.
    pub dims: ArrayVec<(i64, i64), MAX_STRIDES>,
}

/// Any multiple of `step` bytes, from 0 to `most` times.
#[derive(Clone, Copy)]
struct Term {
    step: i128,
    most: i128,
}

type Terms = ArrayVec<Term, { 2 * MAX_STRIDES + 2 }>;

impl Footprint {
    /// Whether the two share a byte. `None` if that is too hard to tell.
    pub fn meets(&self, other: &Self) -> Option<bool> {
        // Counting down from the other's last byte makes every term positive.
        let terms = |of: &Self| {
            let within = Term {
                step: 1,
                most: of.element as i128 - 1,
            };
            Terms::from_iter(of.terms().chain([within]))
        };
        let last = other.address as i128 + reach(&terms(other));
        can_sum(
            terms(self).into_iter().chain(terms(other)),
            last - self.address as i128,
        )
    }

    /// Whether two of its own elements are one.
    pub fn meets_itself(&self) -> Option<bool> {
        // Two such indices first differ in some dim. There one is ahead, and later either may be.
        let terms = Terms::from_iter(self.terms());
        for (at, first) in terms.iter().enumerate() {
            let later = &terms[at + 1..];
            let either_way = later.iter().map(|it| Term {
                most: 2 * it.most,
                ..*it
            });
            let ahead = Term {
                most: first.most - 1,
                ..*first
            };
            if can_sum(either_way.chain([ahead]), reach(later) - first.step)? {
                return Some(true);
            }
        }
        Some(false)
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        let taken = self.dims.iter().filter(|(size, _)| *size > 1);
        taken.map(|&(size, stride)| Term {
            step: i128::from(stride) * self.element as i128,
            most: i128::from(size) - 1,
        })
    }
}

fn reach(terms: &[Term]) -> i128 {
    terms.iter().map(|term| term.step * term.most).sum()
}

/// Whether the terms can add up to `total`.
fn can_sum(terms: impl Iterator<Item = Term>, total: i128) -> Option<bool> {
    let mut sorted = Terms::from_iter(terms.filter(|term| term.step > 0 && term.most > 0));
    sorted.sort_unstable_by_key(|term| term.step);
    let mut joined = Terms::new();
    for term in sorted {
        let fills =
            |it: &&mut Term| term.step % it.step == 0 && term.step <= it.step * (it.most + 1);
        match joined.iter_mut().find(fills) {
            Some(finer) => finer.most += term.step / finer.step * term.most,
            None => joined.push(term),
        }
    }
    search(&joined, total, &mut { MAX_STEPS })
}

/// Tries each multiple of the largest step that leaves the others a sum within their reach.
fn search(terms: &[Term], total: i128, steps: &mut u32) -> Option<bool> {
    *steps = steps.checked_sub(1)?;
    let Some((largest, rest)) = terms.split_last() else {
        return Some(total == 0);
    };
    if total < 0 || total % terms.iter().fold(0, |all, term| gcd(all, term.step)) != 0 {
        return Some(false);
    }
    let least = ((total - reach(rest)).max(0) + largest.step - 1) / largest.step;
    for times in least..=largest.most.min(total / largest.step) {
        if search(rest, total - times * largest.step, steps)? {
            return Some(true);
        }
    }
    Some(false)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    fn footprint(address: usize, element: usize, dims: &[(i64, i64)]) -> Footprint {
        let dims = dims.iter().copied().collect();
        Footprint {
            address,
            element,
            dims,
        }
    }

    /// The address of each byte of each element.
    fn bytes(of: &Footprint) -> Vec<usize> {
        let first = Vec::from_iter(of.address..of.address + of.element);
        of.dims.iter().fold(first, |all, &(size, stride)| {
            let moved = |index| {
                all.iter()
                    .map(move |byte| byte + (index * stride) as usize * of.element)
            };
            (0..size).flat_map(moved).collect()
        })
    }

    #[test]
    fn overlap_agrees_with_brute_force() {
        let dims = prop::collection::vec((1..5_i64, prop_oneof![0..7_i64, 0..40_i64]), 0..5);
        let any = (0..24_usize, 0..4_usize, dims).prop_map(|(offset, shift, dims)| {
            footprint(4096 + (offset << shift), 1 << shift, &dims)
        });
        let (mut runner, mut seen) = (TestRunner::deterministic(), [0; 4]);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| any.new_tree(&mut runner).unwrap().current());
            let (all, others) = (bytes(&a), bytes(&b));
            let distinct = BTreeSet::from_iter(all.iter().copied());
            let (meet, repeats) = (
                others.iter().any(|it| distinct.contains(it)),
                distinct.len() < all.len(),
            );
            assert_eq!(
                (a.meets(&b), a.meets_itself()),
                (Some(meet), Some(repeats)),
                "{a:?} {b:?}"
            );
            let interleave = a.address < b.address && distinct.last() > Some(&b.address);
            seen[usize::from(meet)] += usize::from(interleave);
            seen[2 + usize::from(repeats)] += 1;
        }
        assert!(seen.iter().all(|count| *count > 1000), "{seen:?}");
    }

    #[test]
    fn views_of_a_huge_tensor_are_told_apart() {
        let heads = |offset: usize, heads| {
            footprint(offset * 2, 2, &[(1 << 30, 6144), (heads, 128), (128, 1)])
        };
        assert_eq!(heads(0, 32).meets(&heads(4096, 8)), Some(false));
        assert_eq!(heads(0, 33).meets(&heads(4096, 8)), Some(true));
        let every = |offset, stride| footprint(offset, 1, &[(1 << 40, stride)]);
        assert_eq!(every(0, 6).meets(&every(1, 10)), Some(false));
        assert_eq!(every(0, 1001).meets(&every(1, 1000)), Some(true));
    }
}
