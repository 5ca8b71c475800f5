//! How one pass of a reduction or a scan shares a tensor out among work-items.
//!
//! The tensor is a set of lines along one axis. Each line is cut into runs, and a work-item steps
//! through one run. Its result is a partial, and the partials form a smaller tensor.

use crate::operand::shapes::div_ceil;
use crate::plan::layout::Layout;
use crate::plan::shared::{Stepping, Walk};

/// One dim of a pass, with what a move along it adds to each offset.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Axis {
    pub size: i64,
    pub source: i64,
    pub target: i64,
    /// The row-major index among the folded dims.
    pub index: i64,
    pub folded: bool,
}

impl Axis {
    /// Orders axes from the innermost in memory. An expanded one comes last.
    pub fn depth(&self) -> u64 {
        (self.source as u64).wrapping_sub(1)
    }
}

/// The same elements in as few axes as can be, the innermost first. None has size 1.
pub(crate) fn merged(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.retain(|axis| axis.size != 1);
    axes.sort_by_key(Axis::depth);
    axes.dedup_by(|outer, inner| {
        let steps = |axis: &Axis| [axis.source, axis.target, axis.index];
        let continues = outer.folded == inner.folded
            && steps(inner).map(|step| step.wrapping_mul(inner.size)) == steps(outer);
        if continues {
            inner.size *= outer.size;
        }
        continues
    });
    axes
}

/// Plain work-items that take turns on a line, so that a GPU's lanes read neighbouring elements.
const TEAM: i64 = 16;
/// Runs get longer only once there are this many: about what fills a GPU, in plain work-items and
/// in ESIMD threads.
const ENOUGH_ITEMS: i64 = 1 << 15;
const ENOUGH_THREADS: i64 = 1 << 10;
/// The most steps of a run. One that strides keeps fewer cache lines in use for its neighbours.
const LONG_RUN: i64 = 256;
const STRIDING_RUN: i64 = 64;
/// Fewer elements than this are not worth the pass that tiles add.
const WORTH_TILES: i64 = 1024;

#[derive(Debug)]
pub(crate) struct Cut {
    pub line: Axis,
    pub stepping: Stepping,
    /// The elements of the line that one step moves on by: a power of two.
    pub step: i64,
    pub steps: i64,
    /// The size of the axis that tiles lie across, if they do.
    pub columns: i64,
    /// The partials as a dense tensor, whose `source` strides are their own. The runs of a line are
    /// folded axes.
    pub partials: Vec<Axis>,
    /// The sizes of the grid of work-items, the innermost first, with the strides of `Start` in
    /// `fold.hpp`.
    grid: Vec<(i64, [i64; 5])>,
}

impl Cut {
    /// `lanes` is the size of a tile, or 0 for none. For a scan, runs are `in_order`, and tiles must
    /// be contiguous in the target too.
    pub fn new(line: Axis, others: &[Axis], lanes: i64, in_order: bool) -> Self {
        let total = (others.iter()).fold(line.size, |all, axis| all.saturating_mul(axis.size));
        let has_tiles = |axis: &Axis| {
            (lanes != 0 && total >= WORTH_TILES && axis.size >= lanes / 2)
                && (axis.source == 1 && (axis.target == 1 || !in_order))
        };
        let across = others.iter().position(has_tiles);
        let across = across.filter(|_| !has_tiles(&line) && line.size >= 4);
        let is_inner = others.iter().all(|axis| line.depth() <= axis.depth());
        let longest = if is_inner { LONG_RUN } else { STRIDING_RUN };
        let tiled_steps = (total / ENOUGH_THREADS / lanes.max(1)).clamp(16, longest);
        let (stepping, step, steps) = if has_tiles(&line) {
            (Stepping::Along, lanes, tiled_steps)
        } else if across.is_some() {
            (Stepping::Across, 1, tiled_steps)
        } else if line.size <= longest {
            (Stepping::Element, 1, longest)
        } else {
            let team = if is_inner && !in_order { TEAM } else { 1 };
            let steps = (total / ENOUGH_ITEMS).clamp(32, longest);
            (Stepping::Element, team, steps)
        };

        // Each entry has an axis, and what a move along it adds to the position on the line.
        let on_line = |size: i64, by: i64| {
            let axis = Axis {
                size,
                source: line.source * by,
                target: line.target * by,
                index: line.index * by,
                folded: true,
            };
            (axis, by)
        };
        let mut axes: Vec<(Axis, i64)> = others.iter().map(|&axis| (axis, 0)).collect();
        let columns = across.map(|which| axes.remove(which));
        if stepping == Stepping::Element && step > 1 {
            axes.push(on_line(step, 1));
        }
        let runs = div_ceil(line.size, step * steps).max(1);
        axes.push(on_line(runs, step * steps));
        let mut order: Vec<usize> = (0..axes.len()).collect();
        order.sort_by_key(|&which| axes[which].0.depth());

        let (mut grid, mut dense) = (Vec::new(), 1);
        if let Some((axis, _)) = columns {
            let strides = [lanes, axis.target * lanes, 0, lanes, lanes];
            grid.push((div_ceil(axis.size, lanes), strides));
            dense = axis.size;
        }
        for which in order {
            let (axis, position) = &mut axes[which];
            let index = if columns.is_some() { 0 } else { axis.index };
            let strides = [axis.source, axis.target, *position, index, dense];
            grid.push((axis.size, strides));
            axis.source = dense;
            dense *= axis.size;
        }
        let partials = columns.into_iter().chain(axes);
        Self {
            line,
            stepping,
            step,
            steps,
            columns: columns.map_or(0, |(axis, _)| axis.size),
            partials: (partials.map(|(axis, _)| Axis { index: 0, ..axis })).collect(),
            grid,
        }
    }

    pub fn partial_count(&self) -> i64 {
        self.partials.iter().map(|axis| axis.size).product()
    }

    /// The axis of the partials along which a line's runs follow each other.
    pub fn runs(&self) -> Axis {
        *self.partials.last().expect("a line has runs")
    }

    /// A walk for each launch that it takes.
    pub fn walks(&self) -> Vec<Walk<5>> {
        let outermost_first = || self.grid.iter().rev();
        let sizes: Vec<i64> = outermost_first().map(|(size, _)| *size).collect();
        let strides: [Vec<i64>; 5] =
            std::array::from_fn(|k| outermost_first().map(|(_, strides)| strides[k]).collect());
        Layout::new(&sizes, strides.each_ref().map(Vec::as_slice)).pieces()
    }
}
