// Everything here is made of differentiable ops on symbolic sizes, so it holds to any order and
// under torch.compile. Autograd casts each gradient to its input's dtype.
#include "derivatives.h"

#include "call.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/real.h>
#include <ATen/ops/zeros_like.h>

#include <numeric>

namespace tensormove::derivatives {
namespace {

using c10::SymInt;
using c10::SymIntArrayRef;

// Positions in the schemas. window_partition shares kData, kShift, kRollFirst and kScale.
namespace window {
enum : uint8_t { kData, kSpatial, kShift, kRollFirst, kResidual, kScale, kSize };
}
namespace tokens {
enum : uint8_t { kData, kBias, kResidual };
}

SymInt product(SymIntArrayRef sizes) {
  SymInt result = 1;
  for (const SymInt &size : sizes) result *= size;
  return result;
}

// The sizes between the batch and the channels.
SymIntArrayRef middle(SymIntArrayRef sizes) { return sizes.slice(1, sizes.size() - 2); }

// The gradient of a per-sample scale. It is summed in image space, as padding can hold NaN.
Tensor scale_gradient(const Tensor &windows, SymIntArrayRef spatial, const Backward &backward,
                      const IValue &size, const Tensor &image) {
  using namespace window;
  const Stack &args = backward.args;
  const auto wide = at::toOpMathType(c10::promoteTypes(windows.scalar_type(), image.scalar_type()));
  const Tensor merged = invoke(
      "window_merge", {windows, spatial, args[kShift], args[kRollFirst], {}, {}, size, wide});
  at::DimVector axes(image.dim() - 1);
  std::iota(axes.begin(), axes.end(), 1);
  return (merged * image).sum(axes).reshape_symint(backward.operands[kScale].sizes);
}

bool is_empty(SymIntArrayRef sizes) { return TORCH_GUARD_OR_FALSE(product(sizes).sym_eq(0)); }

// On the CPU, ATen widens the whole of a 16-bit tensor before summing it; pieces bound that copy.
constexpr int64_t kSumPieceElements = 1 << 18;

// Rows of partial sums. A GPU wants a thousand blocks, each of which takes all channels of a share
// if they are innermost, and else eight.
int64_t count_shares(const Tensor &lines) {
  constexpr int64_t kCpuShares = 256;
  constexpr int64_t kGpuBlocks = 1024;
  constexpr int64_t kBlockChannels = 8;
  constexpr int64_t kLeastPositions = 128; // keeps the sums under 2% of the image
  const int64_t positions = lines.size(0) * lines.size(2);
  if (lines.is_cpu())
    return std::min({kCpuShares, lines.numel() / kSumPieceElements + 1, positions});
  const int64_t blocks = lines.stride(1) == 1 ? 1 : (lines.size(1) - 1) / kBlockChannels + 1;
  return std::max<int64_t>(std::min(kGpuBlocks / blocks, positions / kLeastPositions), 1);
}

// The C kernels make no such copy and are up to ten times as fast, but have no derivative.
Tensor sum_in_c(const Tensor &image) {
  const Tensor lines = image.flatten(2);
  const Tensor sums =
      at::empty({count_shares(lines), lines.size(1)}, lines.options().dtype(at::kFloat));
  const tm_tensor out = describe(sums, sums.mutable_data_ptr());
  const tm_tensor input = describe(lines, lines.const_data_ptr());
  CudaScope cuda;
  tm_context context{};
  context.device = image.is_cuda() ? TM_CUDA : TM_CPU;
  context.stream = image.is_cuda() ? cuda.enter(image.device()) : nullptr;
  context.parallel_for = parallel_for;
  TORCH_CHECK(tm_sum_channels(&context, &out, &input) == TM_OK, context.message);
  return sums.sum(0);
}

Tensor sum_per_channel(const Tensor &image) {
  const auto wide = at::toOpMathType(image.scalar_type());
  const bool summable = image.is_cpu() ? wide != image.scalar_type() : wide == at::kFloat;
  if (summable && has_kernels(image.device()) && !at::isTensorSubclassLike(image) &&
      image.numel() > kSumPieceElements) {
    const bool plain = !(at::GradMode::is_enabled() && image.requires_grad()) &&
                       !image._fw_grad(0).defined() && !image.is_neg() && !image._is_zerotensor();
    if (plain && (image.is_contiguous() || image.is_contiguous(at::MemoryFormat::ChannelsLast)))
      return sum_in_c(image);
    for (const int64_t axis : {0, 2, 3}) {
      if (image.size(axis) == 1 || !image.is_cpu()) continue;
      const Tensors halves = image.chunk(2, axis);
      return sum_per_channel(halves[0]) + sum_per_channel(halves[1]);
    }
  }
  return image.sum({0, 2, 3}, false, wide);
}

// A gradient may share memory with the incoming one, so where that already lies as it should, it
// is viewed instead of moved. Not under vmap, which refuses to say how a tensor lies, nor for other
// wrappers, which may refuse a view across shards.
bool can_view(const Tensor &grad, at::MemoryFormat format) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kTransforms{DispatchKey::Batched, DispatchKey::FuncTorchBatched,
                                            DispatchKey::FuncTorchGradWrapper};
  const bool subclass =
      grad.key_set().has(DispatchKey::Python) && !c10::impl::dispatch_mode_enabled();
  return !subclass && !grad.key_set().has_any(kTransforms) &&
         TORCH_GUARD_OR_FALSE(grad.sym_is_contiguous(format));
}

Tensor as_tokens(const Tensor &image, at::ScalarType dtype) {
  if (image.scalar_type() == dtype && can_view(image, at::MemoryFormat::ChannelsLast))
    return image.flatten(2).transpose(1, 2);
  return invoke("spatial2seqlen", {image, dtype});
}

// temporal_interlace as two tin_shifts, on the moved channels seen as [N, T, G, rest].
class Taps {
public:
  Taps(const Tensor &input, const Tensor &offset, const IValue &weight, const IValue &channels)
      : wide_(at::toOpMathType(input.scalar_type())), groups_(offset.sym_size(1)),
        channels_(channels.isNone() ? input.sym_size(2) : channels.toSymInt()) {
    const Tensor exact = offset.to(c10::promoteTypes(offset.scalar_type(), wide_));
    const Tensor whole = exact.detach().floor();
    // Any shift past the clip gives zeros; NaN reaches the result through the fraction.
    constexpr double kFar = 1LL << 40;
    near_shift_ = whole.nan_to_num(0.0).clamp(-kFar, kFar).to(at::kLong);
    fraction_ = per_group(exact - whole);
    if (weight.isTensor()) weight_ = per_frame(weight.toTensor());
    const Tensor moved = grouped(input);
    near_ = invoke("tin_shift", {moved, near_shift_});
    far_ = invoke("tin_shift", {moved, near_shift_ + 1});
  }

  Tensor per_group(const Tensor &values) const { return per_frame(values.unsqueeze(1)); }
  Tensor per_frame(const Tensor &values) const { return values.to(wide_).unsqueeze(3); }
  Tensor weighted(const Tensor &moved) const { return weight_.defined() ? moved * weight_ : moved; }
  Tensor blend() const { return (1 - fraction_) * near_ + fraction_ * far_; }
  Tensor slope() const { return far_ - near_; }

  Tensor blend_adjoint(const Tensor &grad) const {
    return invoke("tin_shift_backward", {(1 - fraction_) * grad, near_shift_}) +
           invoke("tin_shift_backward", {fraction_ * grad, near_shift_ + 1});
  }

  Tensor grouped(const Tensor &clip) const {
    const SymIntArrayRef sizes = clip.sym_sizes();
    const SymInt rest = channels_ / groups_ * product(sizes.slice(3));
    return clip.narrow_symint(2, 0, channels_)
        .to(wide_)
        .reshape_symint({sizes[0], sizes[1], groups_, rest});
  }

  // Undoes `grouped`, taking the other channels from `clip`.
  Tensor joined(const Tensor &moved, const Tensor &clip) const {
    std::vector<SymInt> sizes = clip.sym_sizes().vec();
    const SymInt others = std::exchange(sizes[2], channels_) - channels_;
    return at::cat({moved.reshape_symint(sizes).to(clip.scalar_type()),
                    clip.narrow_symint(2, channels_, others)},
                   2);
  }

private:
  at::ScalarType wide_;
  SymInt groups_, channels_;
  Tensor near_shift_, fraction_, weight_, near_, far_;
};

} // namespace

Tensors window_partition(const Backward &backward) {
  using namespace window;
  const auto &[grad, args, operands, needed] = backward;
  const Operand &input = operands[kData];
  Tensors grads(needed.size());
  if (is_empty(input.sizes)) { // with no windows, window_merge cannot tell the batch size
    for (const size_t i : {kData, kScale})
      if (needed[i]) grads[i] = grad.new_zeros_symint(operands[i].sizes);
    return grads;
  }
  const SymIntArrayRef spatial = middle(input.sizes);
  if (needed[kData])
    grads[kData] =
        invoke("window_merge",
               {grad, spatial, args[kShift], args[kRollFirst], {}, args[kScale], {}, input.dtype});
  if (needed[kScale])
    grads[kScale] = scale_gradient(grad, spatial, backward, {}, args[kData].toTensor());
  return grads;
}

Tensors window_merge(const Backward &backward) {
  using namespace window;
  const auto &[grad, args, operands, needed] = backward;
  const Operand &windows = operands[kData];
  Tensors grads(needed.size());
  if (needed[kData]) {
    const IValue size = args[kSize].isNone() ? IValue(middle(windows.sizes)) : args[kSize];
    grads[kData] = invoke("window_partition", {grad, size, args[kShift], args[kRollFirst],
                                               windows.dtype, args[kScale]});
    if (grads[kData].dim() != std::ssize(windows.sizes)) grads[kData] = grads[kData].flatten(1, -2);
  }
  if (needed[kResidual]) grads[kResidual] = grad;
  if (needed[kScale])
    grads[kScale] = is_empty(grad.sym_sizes())
                        ? grad.new_zeros_symint(operands[kScale].sizes)
                        : scale_gradient(args[kData].toTensor(), sym_ints(args[kSpatial]), backward,
                                         args[kSize], grad);
  return grads;
}

Tensors seqlen2spatial(const Backward &backward) {
  using namespace tokens;
  const auto &[grad, args, operands, needed] = backward;
  Tensors grads(needed.size());
  if (needed[kData]) grads[kData] = as_tokens(grad, operands[kData].dtype);
  if (needed[kBias]) grads[kBias] = sum_per_channel(grad);
  if (needed[kResidual]) {
    if (operands[kResidual].sizes.size() == 4)
      grads[kResidual] = grad;
    else if (needed[kData] && operands[kResidual].dtype == operands[kData].dtype)
      grads[kResidual] = grads[kData];
    else
      grads[kResidual] = as_tokens(grad, operands[kResidual].dtype);
  }
  return grads;
}

Tensors spatial2seqlen(const Backward &backward) {
  const Operand &input = backward.operands[0];
  const SymIntArrayRef spatial = SymIntArrayRef(input.sizes).slice(2);
  if (input.channels_last && can_view(backward.grad, at::MemoryFormat::Contiguous))
    return {backward.grad.transpose(1, 2).unflatten_symint(2, spatial)};
  // Any number of spatial axes is a view of two.
  const std::vector<SymInt> size{spatial[0], product(spatial.slice(1))};
  const auto format =
      input.channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  const Tensor image = invoke("seqlen2spatial", {backward.grad, {}, {}, size, format});
  return {spatial.size() == 2 ? image : image.reshape_symint(input.sizes)};
}

Tensors shift_append(const Backward &backward) {
  const auto &[grad, args, operands, needed] = backward;
  const Operand &entries = operands[1];
  const int64_t dim = c10::maybe_wrap_dim(args[2].toInt(), grad.dim());
  const bool one_step = std::ssize(entries.sizes) < grad.dim();
  const SymInt steps = one_step ? SymInt(1) : entries.sizes[dim];
  Tensors grads(needed.size());
  if (needed[0])
    grads[0] = invoke("shift", {grad, std::vector<SymInt>{steps}, std::vector<int64_t>{dim}});
  if (needed[1]) {
    const SymInt spare = grad.sym_size(dim) - steps;
    if (spare >= 0) {
      grads[1] = grad.narrow_symint(dim, spare, steps);
    } else { // the first entries did not fit
      std::vector<SymInt> lost = entries.sizes;
      if (one_step) lost.insert(lost.begin() + dim, 1);
      lost[dim] = -spare;
      grads[1] = at::cat({grad.new_zeros_symint(lost), grad}, dim);
    }
    if (one_step) grads[1] = grads[1].squeeze(dim);
    if (grad.is_complex() && !c10::isComplexType(entries.dtype)) grads[1] = at::real(grads[1]);
    grads[1] = grads[1].to(entries.dtype);
  }
  return grads;
}

Tensor shift_append_copying(Stack args) {
  const Tensor &buffer = args[0].toTensor();
  const int64_t dim = args[2].toInt();
  Tensor entries = args[1].toTensor().to(buffer.scalar_type());
  if (entries.dim() < buffer.dim()) entries = entries.unsqueeze(dim);
  return at::cat({buffer, entries}, dim)
      .narrow_symint(dim, entries.sym_size(dim), buffer.sym_size(dim));
}

Tensors temporal_interlace(const Backward &backward) {
  Stack stack{backward.grad};
  stack.insert(stack.end(), backward.args.begin(), backward.args.end());
  find_op("temporal_interlace_backward").callBoxed(stack);
  Tensors grads(backward.needed.size());
  for (size_t i = 0; i < grads.size(); ++i)
    if (backward.needed[i]) grads[i] = stack[i].toTensor();
  return grads;
}

Tensor temporal_interlace_tangent(const Forward &forward) {
  const auto &[args, tangents] = forward;
  const Tensor &input = args[0].toTensor();
  Tensor result;
  if (tangents[0].defined())
    result = invoke("temporal_interlace", {tangents[0], args[1], args[2], args[3]});
  if (!tangents[1].defined() && !tangents[2].defined()) return result;

  const Taps taps(input, args[1].toTensor(), args[2], args[3]);
  Tensor moved;
  const auto add = [](Tensor &sum, const Tensor &term) { sum = sum.defined() ? sum + term : term; };
  if (tangents[1].defined()) add(moved, taps.weighted(taps.slope()) * taps.per_group(tangents[1]));
  if (tangents[2].defined()) add(moved, taps.blend() * taps.per_frame(tangents[2]));
  add(result, taps.joined(moved, at::zeros_like(input)));
  return result;
}

Tensors temporal_interlace_backward_composition(Arguments args) {
  const Tensor &grad = args[0].toTensor(), &offset = args[2].toTensor();
  const Taps taps(args[1].toTensor(), offset, args[3], args[4]);
  const Tensor moved = taps.grouped(grad), weighted = taps.weighted(moved);
  return {taps.joined(taps.blend_adjoint(weighted), grad),
          (weighted * taps.slope()).sum({1, 3}).to(offset.scalar_type()),
          args[3].isTensor() ? (moved * taps.blend()).sum(3).to(args[3].toTensor().scalar_type())
                             : offset.new_empty({0})};
}

} // namespace tensormove::derivatives
