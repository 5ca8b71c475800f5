//! Passes structs by value, as the C calling conventions of x86-64 do.

use tch_xpu_abi::layout::{Layout, size_of_param};
use tch_xpu_abi::signature::{MAX_PARAMS, Member, Param, ParamKind, ScalarType, Signature};

/// System V's registers. A frame fills them all, so that the rest of it goes to the stack.
const INTEGERS: usize = 6;
const FLOATS: usize = 8;

/// Room for a word and a copy of each parameter. Windows wants its copies aligned to 16 bytes.
#[repr(align(16))]
pub(super) struct Buffer(pub [u64; 3 * MAX_PARAMS]);

/// Where the parameters go among the words that `call.cpp` passes.
#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    /// For each parameter, its first byte and its size.
    places: Vec<(usize, usize)>,
    /// Each word that points to a copy, with the word at which that begins.
    pointers: Vec<(usize, usize)>,
    count: usize,
    pub float_mask: u64,
    pub queue_index: usize,
}

/// `sycl::half` and `bfloat16` are structs of an integer, and are passed as one.
pub(super) fn is_float(param: &Param) -> bool {
    matches!(param.scalar(), Some(ScalarType::F32 | ScalarType::F64))
}

impl Frame {
    /// `None` if there is no struct, and so each parameter is a word.
    pub fn of(signature: &Signature) -> Option<Self> {
        let (members, params) = (signature.members(), signature.params());
        members
            .iter()
            .find(|member| matches!(member, Member::Struct(..)))?;
        let mut frame = Self::default();
        let (mut integers, mut floats) = (0..INTEGERS, INTEGERS..INTEGERS + FLOATS);
        let mut stack = if cfg!(windows) { 0 } else { floats.end };
        let mut copies = MAX_PARAMS;
        for member in members {
            let layout = Layout::of(signature, member);
            let count = layout.size.div_ceil(8);
            let take = |next: &mut usize, count| {
                *next += count;
                Vec::from_iter(*next - count..*next)
            };
            let is_float = |word: &usize| {
                let mut within = layout
                    .fields
                    .iter()
                    .filter(|(offset, _)| offset / 8 == *word);
                within.all(|(_, index)| is_float(&params[*index]))
            };
            let wanted = (0..count).filter(is_float).count();
            let words = if cfg!(windows) && ![1, 2, 4, 8].contains(&layout.size) {
                frame.pointers.push((take(&mut stack, 1)[0], copies));
                take(&mut copies, count.next_multiple_of(2))
            } else if cfg!(windows)
                || count > 2
                || wanted > floats.len()
                || count - wanted > integers.len()
            {
                take(&mut stack, count)
            } else {
                let register = |word| {
                    if is_float(&word) {
                        floats.next()
                    } else {
                        integers.next()
                    }
                };
                (0..count).filter_map(register).collect()
            };
            for &(offset, index) in &layout.fields {
                // An integer in a word of its own stays extended.
                let is_field = matches!(member, Member::Struct(..));
                let size = if is_field {
                    size_of_param(&params[index])
                } else {
                    8
                };
                frame
                    .places
                    .push((words[offset / 8] * 8 + offset % 8, size));
                if params[index].kind == ParamKind::Queue {
                    frame.queue_index = words[0];
                }
            }
        }
        (frame.count, frame.float_mask) = (stack, ((1 << FLOATS) - 1) << INTEGERS);
        Some(frame)
    }

    /// The word that has this parameter, which is a pointer.
    pub fn word_of(&self, param: usize) -> usize {
        self.places[param].0 / 8
    }

    /// The words of a call whose parameters have these `bits`. The buffer must be all zeros.
    pub fn fill<'a>(&self, bits: &[u64], Buffer(words): &'a mut Buffer) -> &'a [u64] {
        for (&(byte, size), bits) in self.places.iter().zip(bits) {
            words[byte / 8] |= (bits & u64::MAX >> (64 - 8 * size)) << (byte % 8 * 8);
        }
        for &(word, copy) in &self.pointers {
            words[word] = words[copy..].as_mut_ptr().expose_provenance() as u64;
        }
        &words[..self.count]
    }
}
