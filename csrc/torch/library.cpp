// The ops that have kernels. Saved programs hold these schemas, so they may only gain trailing
// arguments with defaults. An op that bears a public function's name starts with that function's
// signature; what follows serves the derivatives. overloads.cpp has the remaining spellings.
#include "derivatives.h"
#include "kernels.h"

namespace tensormove {
namespace {

using c10::DispatchKey;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): ops are registered at load time anyway
const Op kOps[] = {
    {.schema = "roll(Tensor input, SymInt[1] shifts, int[1]? dims=None, *, bool reverse=False)"
               " -> Tensor",
     .kernel = kernels::roll,
     .adjoint = "roll"},
    {.schema = "roll.TensorList(Tensor input, Tensor[] shifts, int[1]? dims=None, *,"
               " bool reverse=False) -> Tensor",
     .kernel = kernels::roll,
     .adjoint = "roll.TensorList"},
    {.schema = "fftshift(Tensor input, int[1]? dim=None) -> Tensor",
     .kernel = kernels::fftshift,
     .adjoint = "ifftshift"},
    {.schema = "ifftshift(Tensor input, int[1]? dim=None) -> Tensor",
     .kernel = kernels::ifftshift,
     .adjoint = "fftshift"},
    {.schema = "shift(Tensor input, SymInt[1] shifts, int[1] dims, Scalar fill_value=0, *,"
               " bool reverse=False) -> Tensor",
     .kernel = kernels::shift,
     .adjoint = "shift"},
    {.schema = "shift.TensorList(Tensor input, Tensor[] shifts, int[1] dims, Scalar fill_value=0,"
               " *, bool reverse=False) -> Tensor",
     .kernel = kernels::shift,
     .adjoint = "shift.TensorList"},
    // Tracing and export cannot hold nested lists, hence the three flat ops.
    {.schema = "group_shift_flat(Tensor input, SymInt[] shifts, int[] dims, int group_dim,"
               " SymInt[]? sizes, *, bool reverse=False) -> Tensor",
     .kernel = kernels::group_shift,
     .adjoint = "group_shift_flat"},

    {.schema = "tin_shift(Tensor input, Tensor shift) -> Tensor",
     .kernel = kernels::tin_shift,
     .adjoint = "tin_shift_backward"},
    {.schema = "tin_shift_backward(Tensor grad, Tensor shift) -> Tensor",
     .kernel = kernels::tin_shift_backward,
     .adjoint = "tin_shift"},
    {.schema = "temporal_shift(Tensor input, SymInt segments, int fold_div=8, *,"
               " bool reverse=False) -> Tensor",
     .kernel = kernels::temporal_shift,
     .adjoint = "temporal_shift"},
    {.schema = "temporal_interlace(Tensor input, Tensor offset, Tensor? weight=None,"
               " SymInt? channels=None) -> Tensor",
     .kernel = kernels::temporal_interlace,
     .gradients = derivatives::temporal_interlace,
     .tangent = derivatives::temporal_interlace_tangent},
    {.schema = "temporal_interlace_backward(Tensor grad, Tensor input, Tensor offset,"
               " Tensor? weight=None, SymInt? channels=None) -> (Tensor, Tensor, Tensor)",
     .kernel = kernels::temporal_interlace_backward,
     .composition = derivatives::temporal_interlace_backward_composition},

    {.schema = "batch_to_space_flat(Tensor input, int[] block, SymInt[]? crops,"
               " bool channels_first) -> Tensor",
     .kernel = kernels::batch_to_space,
     .adjoint = "space_to_batch_flat"},
    {.schema = "space_to_batch_flat(Tensor input, int[] block, SymInt[]? paddings,"
               " bool channels_first) -> Tensor",
     .kernel = kernels::space_to_batch,
     .adjoint = "batch_to_space_flat"},
    {.schema = "depth_to_space(Tensor input, int[1] block, bool channels_first=False,"
               " str order='dcr') -> Tensor",
     .kernel = kernels::depth_to_space,
     .adjoint = "space_to_depth"},
    {.schema = "space_to_depth(Tensor input, int[1] block, bool channels_first=False,"
               " str order='dcr') -> Tensor",
     .kernel = kernels::space_to_depth,
     .adjoint = "depth_to_space"},
    {.schema = "pixel_shuffle(Tensor input, int upscale_factor) -> Tensor",
     .kernel = kernels::pixel_shuffle,
     .adjoint = "pixel_unshuffle"},
    {.schema = "pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor",
     .kernel = kernels::pixel_unshuffle,
     .adjoint = "pixel_shuffle"},

    {.schema = "window_partition(Tensor input, SymInt[1] size, SymInt[1] shift=0,"
               " bool roll_first=False, ScalarType? dtype=None, Tensor? scale=None) -> Tensor",
     .kernel = kernels::window_partition,
     .gradients = derivatives::window_partition},
    {.schema = "window_merge(Tensor windows, SymInt[] spatial, SymInt[1] shift=0,"
               " bool roll_first=False, Tensor? residual=None, Tensor? scale=None,"
               " SymInt[1]? size=None, *, ScalarType? dtype=None) -> Tensor",
     .kernel = kernels::window_merge,
     .gradients = derivatives::window_merge},
    {.schema = "seqlen2spatial(Tensor input, Tensor? bias=None, Tensor? residual=None,"
               " SymInt[2]? size=None, MemoryFormat? memory_format=None) -> Tensor",
     .kernel = kernels::seqlen2spatial,
     .gradients = derivatives::seqlen2spatial},
    {.schema = "spatial2seqlen(Tensor input, *, ScalarType? dtype=None) -> Tensor",
     .kernel = kernels::spatial2seqlen,
     .gradients = derivatives::spatial2seqlen},

    {.schema = "roll_inplace(Tensor(a!) input, SymInt[1] shifts, int[1]? dims=None) -> ()",
     .kernel = kernels::roll_inplace,
     .adjoint = "roll",
     .copying = [](Stack args) { return invoke("roll", std::move(args)); }},
    {.schema = "shift_inplace(Tensor(a!) input, SymInt[1] shifts, int[1] dims,"
               " Scalar fill_value=0) -> ()",
     .kernel = kernels::shift_inplace,
     .adjoint = "shift",
     .copying = [](Stack args) { return invoke("shift", std::move(args)); }},
    {.schema = "shift_append_inplace(Tensor(a!) buffer, Tensor new, int dim) -> ()",
     .kernel = kernels::shift_append_inplace,
     .gradients = derivatives::shift_append,
     .copying = derivatives::shift_append_copying},
    {.schema = "temporal_shift_inplace(Tensor(a!) input, SymInt segments, int fold_div=8) -> ()",
     .kernel = kernels::temporal_shift_inplace,
     .adjoint = "temporal_shift",
     .copying = [](Stack args) { return invoke("temporal_shift", std::move(args)); }},
};

torch::CppFunction device_kernel(const Op &op, bool check_only) {
  return boxed([&op, check_only](const c10::OperatorHandle &handle, auto, Stack &stack) {
    const size_t count = handle.schema().arguments().size();
    Call call(handle.schema(), torch::jit::last(stack, count), check_only);
    op.kernel(call);
    torch::jit::drop(stack, count);
    for (Tensor &result : call.results()) stack.emplace_back(std::move(result));
  });
}

} // namespace

const Op &find_record(std::string_view name) {
  for (const Op &op : kOps)
    if (name_in(op.schema) == name) return op;
  TORCH_CHECK(false, "tensormove has no op named ", name);
}

TORCH_LIBRARY(tensormove, library) {
  for (const Op &op : kOps) {
    library.def(op.schema, {at::Tag::pt2_compliant_tag});
    const auto implement = [&](DispatchKey key, torch::CppFunction kernel) {
      library.impl(name_in(op.schema).c_str(), torch::dispatch(key, std::move(kernel)));
    };
    implement(DispatchKey::CPU, device_kernel(op, false));
    if (tm_has_cuda()) implement(DispatchKey::CUDA, device_kernel(op, false));
    implement(DispatchKey::Meta, device_kernel(op, true));
    // Python gives every other op its reference on the remaining devices.
    if (op.composition)
      implement(DispatchKey::CompositeExplicitAutograd,
                boxed([&op](const auto &handle, auto, Stack &stack) {
                  run_composition(op, handle.schema(), stack);
                }));
    // PyTorch's fallback resolves lazy signs by copying, which an in-place op must not do.
    if (op.copying)
      for (const auto key : {DispatchKey::Conjugate, DispatchKey::Negative})
        implement(key, torch::CppFunction::makeFallthrough());
    register_autograd(library, op);
  }
  register_overloads(library);
}

} // namespace tensormove
