//! Attention over a cache in vLLM's layout.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("paged": paged_attention, reshape_and_cache_flash);

/// Which keys belong to which queries. All are i32, on the device.
///
/// No launch can check what they hold. A sequence gives NaN where it sees a block that the cache lacks,
/// or if it has more keys than its row of the table has room for, or fewer keys than queries. Rows of the result
/// mean nothing if `query_starts` falls.
#[derive(Clone, Copy, Debug)]
pub struct Sequences<'a> {
    /// `[sequences, columns]`: the blocks of each sequence, in order. Only those with a key that some
    /// query sees are read.
    pub block_table: &'a Tensor,
    /// `[sequences + 1]`: each one's first token, from 0, and then the end of the last. Later tokens
    /// are padding, and give zeros.
    pub query_starts: &'a Tensor,
    /// `[sequences]`: each one's keys, those of its queries included.
    pub lengths: &'a Tensor,
}

/// The rest of [`paged_attention`]'s arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct PagedOptions {
    /// The factor of the scores, by default `1 / sqrt(size)`.
    pub scale: Option<f32>,
    /// The most keys that a query sees, its own included. By default it sees all earlier ones.
    pub window: Option<std::num::NonZeroU32>,
    /// The factors of the cache's keys and of its values, by default 1.
    pub kv_scales: Option<[f32; 2]>,
}

/// Causal attention for a batch of sequences of any lengths. The queries of each are the last of its
/// positions, so one call takes prompts, pieces of prompts and single tokens together.
///
/// `query` is f16 or bf16 `[tokens, heads, size]`, where `size` is 64, 96, 128 or 256. The caches are
/// `[blocks, block_size, kv_heads, size]`, of that kind or of float8_e4m3fn, and `block_size` is a
/// multiple of 16. All may be views with a last stride of 1, and the caches have the same strides.
pub fn paged_attention(
    query: &Tensor,
    key_cache: &Tensor,
    value_cache: &Tensor,
    sequences: Sequences<'_>,
    options: PagedOptions,
) -> Result<Tensor> {
    let Sequences {
        block_table,
        query_starts,
        lengths,
    } = sequences;
    let others = [key_cache, value_cache, block_table, query_starts, lengths].map(Some);
    let call = Call::new(&LIB, "paged_attention", query, &others)?;
    if options.scale == Some(0.0) {
        return call.refuse("a scale from 1e-30 to 1e30", 0);
    }
    let window = (options.window).map(|it| i32::try_from(it.get()).unwrap_or(i32::MAX));
    let [k_scale, v_scale] = options.kv_scales.unwrap_or([1.0; 2]);
    let mut out = call.output(query.size())?;
    call.kernels()?.paged_attention(
        query,
        key_cache,
        value_cache,
        block_table,
        query_starts,
        lengths,
        &mut out,
        options.scale,
        window,
        k_scale,
        v_scale,
    )?;
    Ok(out)
}

/// Writes `key` and `value`, `[tokens, kv_heads, size]`, to the caches of [`paged_attention`].
///
/// `slot_mapping` is i64 `[tokens]`: for each, its block times `block_size`, plus its place there. A
/// slot that the cache lacks, such as -1, marks padding. For float8_e4m3fn the numbers are divided by
/// `kv_scales`, and stop at ±448.
pub fn reshape_and_cache_flash(
    key: &Tensor,
    value: &Tensor,
    key_cache: &mut Tensor,
    value_cache: &mut Tensor,
    slot_mapping: &Tensor,
    kv_scales: Option<[f32; 2]>,
) -> Result<()> {
    let call = Call::new(&LIB, "reshape_and_cache_flash", key, &[Some(value)])?;
    let [k_scale, v_scale] = kv_scales.unwrap_or([1.0; 2]);
    call.kernels()?.reshape_and_cache_flash(
        key,
        value,
        key_cache,
        value_cache,
        slot_mapping,
        k_scale,
        v_scale,
    )
}
