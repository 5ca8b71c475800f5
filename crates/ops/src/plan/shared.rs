//! All that the crate shares with its C++, which defines it.

tch_xpu::structs! {
    pub(crate) "include/tch_xpu/ops/values.hpp": Kind, Number, max_parameters;
    pub(crate) "include/tch_xpu/ops/walk.hpp": Walk, max_dims;
    pub(crate) "include/tch_xpu/ops/arange.hpp": ArangePlan;
    pub(crate) "include/tch_xpu/ops/concat.hpp": ConcatPlan, max_parts;
    pub(crate) "include/tch_xpu/ops/elementwise.hpp": MapPlan, Place, Source, max_inputs;
    pub(crate) "include/tch_xpu/ops/fold.hpp": FoldPlan, FoldTraits, Stepping;
    pub(crate) "include/tch_xpu/ops/indexing.hpp": IndexPlan;
    pub(crate) "include/tch_xpu/ops/random.hpp": RandomPlan;
    pub(crate) "include/tch_xpu/ops/sort.hpp": KeyPlan, KeyTraits;
    pub(crate) "kernels/sort/sort.cpp": ResultPlan;
}
