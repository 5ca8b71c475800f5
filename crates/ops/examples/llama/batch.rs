//! Where the texts lie in the paged cache.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};

use crate::Result;

pub const BLOCK_SIZE: i64 = 16;

/// Each text has its blocks from the start. A server would hand them out as a text grows.
pub struct Texts {
    pub block_table: Tensor,
    pub blocks: i64,
    first_blocks: Vec<i64>,
    /// How many positions of each the cache holds.
    lengths: Vec<i64>,
}

/// The new tokens of all texts, end to end.
pub struct Batch {
    pub tokens: Tensor,
    pub positions: Tensor,
    pub slots: Tensor,
    pub query_starts: Tensor,
    pub lengths: Tensor,
    /// The last new token of each text that has any.
    pub lasts: Tensor,
}

fn upload(xpu: &Xpu, numbers: &[i64], kind: Kind) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(numbers)?
        .f_to_kind(kind)?
        .to_xpu(xpu)?)
}

impl Texts {
    /// With room for so many tokens in each.
    pub fn new(xpu: &Xpu, rooms: &[i64]) -> Result<Self> {
        let blocks_of = |room: &i64| (room + BLOCK_SIZE - 1) / BLOCK_SIZE;
        let columns = rooms.iter().map(blocks_of).max().unwrap_or(0);
        let (mut table, mut first_blocks, mut blocks) = (Vec::new(), Vec::new(), 0);
        for own in rooms.iter().map(blocks_of) {
            first_blocks.push(blocks);
            table.extend((0..columns).map(|index| if index < own { blocks + index } else { -1 }));
            blocks += own;
        }
        Ok(Self {
            block_table: upload(xpu, &table, Kind::Int)?.f_view([-1, columns])?,
            blocks,
            first_blocks,
            lengths: vec![0; rooms.len()],
        })
    }

    /// Adds `new[i]` to text `i`.
    pub fn extend(&mut self, xpu: &Xpu, new: &[Vec<u32>]) -> Result<Batch> {
        let (mut positions, mut slots, mut starts, mut lasts) = (vec![], vec![], vec![0], vec![]);
        for ((length, first_block), own) in self.lengths.iter_mut().zip(&self.first_blocks).zip(new)
        {
            let range = *length..*length + own.len() as i64;
            *length = range.end;
            slots.extend(range.clone().map(|at| first_block * BLOCK_SIZE + at));
            positions.extend(range);
            starts.push(positions.len() as i64);
            lasts.extend((!own.is_empty()).then(|| positions.len() as i64 - 1));
        }
        let tokens = Vec::from_iter(new.concat().into_iter().map(i64::from));
        Ok(Batch {
            tokens: upload(xpu, &tokens, Kind::Int64)?,
            positions: upload(xpu, &positions, Kind::Int64)?,
            slots: upload(xpu, &slots, Kind::Int64)?,
            query_starts: upload(xpu, &starts, Kind::Int)?,
            lengths: upload(xpu, &self.lengths, Kind::Int)?,
            lasts: upload(xpu, &lasts, Kind::Int64)?,
        })
    }
}
