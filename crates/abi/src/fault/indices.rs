//! Offsets in a tensor as indices.

use std::ops::Range;

use itertools::Itertools;

/// A box that holds these elements, as in `64..76, :`. `dims` are sizes with strides. An index past
/// the tensor is shown in the outermost dimension, and one in a gap in the dimension inside it.
pub(super) fn of(dims: &[(i64, i64)], elements: Range<i64>) -> String {
    let steps = |dim: &usize| dims[*dim].0 > 1 && dims[*dim].1 > 0;
    let mut order = Vec::from_iter((0..dims.len()).filter(steps));
    order.sort_by_key(|&dim| -dims[dim].1);
    if order.is_empty() {
        let (start, end) = (elements.start, elements.end);
        return vec!["0".into(); dims.len().saturating_sub(1)]
            .into_iter()
            .chain([span(start, end - 1)])
            .join(", ");
    }
    let mut texts = vec!["0".to_owned(); dims.len()];
    let (mut first, mut last, mut have_parted) = (elements.start, elements.end - 1, false);
    for dim in order {
        let (size, stride) = dims[dim];
        let (from, to) = (first.div_euclid(stride), last.div_euclid(stride));
        texts[dim] = match have_parted || (from, to) == (0, size - 1) {
            true => ":".into(),
            false => span(from, to),
        };
        have_parted |= from != to;
        (first, last) = (first.rem_euclid(stride), last.rem_euclid(stride));
    }
    texts.join(", ")
}

fn span(first: i64, last: i64) -> String {
    match first == last {
        true => first.to_string(),
        false => format!("{first}..{}", last + 1),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn offsets_become_indices() {
        let matrix = [(64, 128), (128, 1)];
        for (dims, elements, wanted) in [
            (&matrix[..], 64 * 128..76 * 128, "64..76, :"),
            (&matrix, 130..131, "1, 2"),
            (&matrix, 128..256, "1, :"),
            (&matrix, -2..0, "-1, 126..128"),
            (&[(4, 10), (8, 1)], 18..20, "1, 8..10"),
            (&[(8, 1), (4, 8)], 9..12, "1..4, 1"),
            (&[(1, 8), (8, 1)], 8..10, "0, 8..10"),
            (&[(1, 1), (1, 1)], 1..2, "0, 1"),
        ] {
            assert_eq!(super::of(dims, elements), wanted);
        }
    }
}
