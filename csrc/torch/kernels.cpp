#include "kernels.h"

#include <ATen/Dispatch_v2.h>
#include <c10/util/safe_numerics.h>

namespace tensormove::kernels {
namespace {

using at::MemoryFormat;
using at::ScalarType;

// ---- Dtypes ----

bool is_float(ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kBFloat16 || dtype == at::kHalf ||
         dtype == at::kDouble;
}

// The result's dtype: the `dtype` argument if there is one, or else what the data and the residual
// promote to. C refuses a residual that is no float, but cannot tell int8 from uint8.
ScalarType result_dtype(const Call &call, const IValue &residual, const IValue &dtype) {
  const ScalarType data = call.tensor(0).scalar_type();
  if (!dtype.isNone()) {
    const ScalarType wanted = dtype.toScalarType();
    if (wanted != data && !(is_float(data) && is_float(wanted)))
      call.fail(TM_BAD_TYPE, "cannot cast to dtype ", c10::getDtypeNames(wanted).first,
                ", expected a cast among float16, bfloat16, float32 and float64");
    return wanted;
  }
  if (!residual.isTensor()) return data;
  const ScalarType added = residual.toTensor().scalar_type();
  return is_float(data) && is_float(added) ? c10::promoteTypes(data, added) : data;
}

// A lazily conjugated or negated target stores its values with that sign flipped. This gives the
// values of `source` as `target` would store them, and copies only where the two differ.
const tm_tensor *stored_as(Call &call, const Tensor &source, const Tensor &target) {
  if (!target.defined() || call.check_only()) return call.view(source);
  if (source.is_conj() == target.is_conj() && source.is_neg() == target.is_neg())
    return call.view(source);
  Tensor flipped = target.is_conj() ? source.conj() : source;
  if (target.is_neg()) flipped = flipped._neg_view();
  return call.view(call.keep(flipped.resolve_conj().resolve_neg()));
}

// One element in host memory, as `target` stores it, or NULL for zero.
const void *read_fill(Call &call, const IValue &value, const Tensor &target) {
  const ScalarType dtype = call.tensor(0).scalar_type();
  at::Scalar fill = value.toScalar();
  if (target.defined() && (target.is_conj() || target.is_neg())) {
    if (c10::isComplexType(dtype)) fill = fill.toComplexDouble(); // so that zeros get a sign too
    if (c10::isFloatingType(dtype) && !fill.isComplex()) fill = fill.toDouble();
    if (fill.isBoolean()) fill = fill.toLong();
    if (target.is_conj()) fill = fill.conj();
    if (target.is_neg()) fill = -fill;
  }
  if (fill.isIntegral(false) && fill.equal(0)) return nullptr;
  void *element = call.allocate<c10::complex<double>>(1);
  try {
    AT_DISPATCH_V2(dtype, "fill_value",
                   AT_WRAP([&] { new (element) scalar_t(fill.to<scalar_t>()); }),
                   AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_FLOAT8_TYPES),
                   AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES), at::kBool, at::kHalf, at::kBFloat16,
                   at::kComplexHalf);
  } catch (const std::exception &) {
    call.fail(TM_BAD_VALUE, "fill_value ", value, " does not fit the dtype, expected a value of ",
              c10::getDtypeNames(dtype).first);
  }
  return element;
}

// ---- Shifts ----

tm_shifts read_shifts(Call &call) {
  tm_shifts shifts{
      .amounts = {}, .tables = nullptr, .dims = call.ints(2), .reverse = call.reverse()};
  const auto entries = call[1].toListRef();
  if (entries.empty() || !entries[0].isTensor()) {
    shifts.amounts = call.ints(1);
    return shifts;
  }
  if (entries.size() == 1 && shifts.dims.count > 1 && entries[0].toTensor().dim() > 0)
    call.fail(TM_BAD_VALUE, "got a single shift tensor for ", shifts.dims.count,
              " dims, expected a sequence with one entry per axis");
  int64_t *amounts = call.allocate<int64_t>(entries.size());
  auto tables = call.allocate<const tm_tensor *>(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    const Tensor &entry = entries[i].toTensor();
    const ScalarType dtype = entry.scalar_type();
    if (dtype != at::kInt && dtype != at::kLong)
      call.fail(TM_BAD_TYPE, "a shift tensor has dtype ", c10::getDtypeNames(dtype).first,
                ", expected int32 or int64");
    // A number in host memory needs no table, which a CUDA kernel could not read anyway.
    const bool number = entry.dim() == 0 && entry.device().is_cpu();
    tables[i] = number ? nullptr : call.view(entry);
    amounts[i] = 0;
    if (number && !call.check_only())
      amounts[i] =
          dtype == at::kInt ? *entry.const_data_ptr<int32_t>() : *entry.const_data_ptr<int64_t>();
    if (!number) shifts.tables = tables;
  }
  shifts.amounts = {amounts, static_cast<int>(entries.size())};
  return shifts;
}

// C reads an empty list as None, which for these arguments means something else.
tm_ints read_nonempty(Call &call, size_t i, const char *name) {
  const tm_ints list = call.ints(i);
  if (list.count == 0 && !call[i].isNone())
    call.fail(TM_BAD_VALUE, name, " is empty, expected at least one value");
  return list;
}

void run_fftshift(Call &call, bool inverse) {
  call.run(tm_fftshift, call.result_like(0), call.view(0), read_nonempty(call, 1, "dim"), inverse);
}

// ---- Video ----

void run_tin_shift(Call &call, decltype(tm_tin_shift) function) {
  const Tensor &shift = call.tensor(1);
  const bool narrow = c10::isIntegralType(shift.scalar_type(), false) &&
                      shift.scalar_type() != at::kInt && shift.itemsize() < sizeof(int64_t);
  call.run(function, call.result_like(0), call.view(0),
           call.view(narrow ? call.keep(shift.to(at::kLong)) : shift));
}

tm_folds read_folds(const Call &call) { return {call[1].toInt(), call[2].toInt(), call.reverse()}; }

tm_interlace read_interlace(Call &call, size_t first) {
  const IValue &channels = call[first + 2];
  return {call.view(first), call.view(first + 1),
          channels.isNone() ? nullptr : new (call.allocate<int64_t>(1)) int64_t(channels.toInt())};
}

// ---- Blocks ----

template <class Blocks, class Shape, class Move>
void run_blocks(Call &call, Shape shape_of, Move move, Blocks blocks, bool keep_format) {
  const Tensor &input = call.tensor(0);
  const tm_tensor *source = call.view(input);
  at::DimVector shape(input.dim());
  call.run(shape_of, shape.data(), source, blocks);
  const auto format = keep_format ? input.suggest_memory_format() : MemoryFormat::Contiguous;
  call.run(move, call.result(shape, input.scalar_type(), format), source, blocks);
}

template <class Shape, class Move>
void run_batch_blocks(Call &call, Shape shape_of, Move move) {
  const tm_batch_blocks blocks{read_nonempty(call, 1, "block"), 0, call.ints(2), call[3].toBool()};
  run_blocks(call, shape_of, move, &blocks, blocks.channels_first);
}

template <class Shape, class Move>
void run_depth_blocks(Call &call, Shape shape_of, Move move) {
  const std::string &order = call[3].toStringRef();
  if (order != "dcr" && order != "crd")
    call.fail(TM_BAD_VALUE, "order is '", order, "', expected 'dcr' or 'crd'");
  const tm_depth_blocks blocks{call.ints(1), call[2].toBool(), order == "dcr" ? TM_DCR : TM_CRD};
  run_blocks(call, shape_of, move, &blocks, blocks.channels_first);
}

// ---- Sequences and images ----

std::array<int64_t, 4> image_shape(Call &call, const Tensor &residual) {
  const Tensor &tokens = call.tensor(0);
  if (tokens.dim() != 3)
    call.fail(TM_BAD_VALUE, "input has ", tokens.dim(), " axes, expected tokens [N, H*W, C]");
  const tm_ints given = call.ints(3);
  at::IntArrayRef size(given.values, given.count);
  if (call[3].isNone()) {
    if (!residual.defined() || residual.dim() != 4)
      call.fail(TM_BAD_VALUE, "expected size=(H, W), or a residual [N, C, H, W] to take it from");
    size = residual.sizes().slice(2);
  }
  int64_t area = 0;
  if (size.size() != 2 || size[0] < 0 || size[1] < 0 ||
      c10::mul_overflows(size[0], size[1], &area) || area != tokens.size(1))
    call.fail(TM_BAD_VALUE, "size is ", size, ", expected (H, W) with H * W = ", tokens.size(1));
  return {tokens.size(0), tokens.size(2), size[0], size[1]};
}

const tm_tensor *image_result(Call &call) {
  const Tensor residual = tensor_or_undefined(call[2]);
  const auto shape = image_shape(call, residual);
  const ScalarType dtype = result_dtype(call, call[2], {});
  auto format = call[4].isNone() ? MemoryFormat::Preserve : call[4].toMemoryFormat();
  if (format == MemoryFormat::ChannelsLast3d)
    call.fail(TM_BAD_VALUE, "memory_format is channels_last_3d, expected contiguous_format or ",
              "channels_last");
  if (format == MemoryFormat::Preserve) {
    if (residual.defined() && residual.sizes().equals(shape))
      return call.result_like(residual, dtype);
    format = residual.defined() ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous;
  }
  return call.result(shape, dtype, format);
}

} // namespace

void roll(Call &call) {
  const tm_shifts shifts = read_shifts(call);
  call.run(tm_roll, call.result_like(0), stored_as(call, call.tensor(0), call.out()), &shifts);
}

void fftshift(Call &call) { run_fftshift(call, false); }
void ifftshift(Call &call) { run_fftshift(call, true); }

void shift(Call &call) {
  const tm_shifts shifts = read_shifts(call);
  call.run(tm_shift, call.result_like(0), stored_as(call, call.tensor(0), call.out()), &shifts,
           read_fill(call, call[3], call.out()));
}

void group_shift(Call &call) {
  const tm_group_shifts shifts{call.ints(1), call.ints(2), call[3].toInt(),
                               read_nonempty(call, 4, "sizes"), call.reverse()};
  call.run(tm_group_shift, call.result_like(0), call.view(0), &shifts);
}

void tin_shift(Call &call) { run_tin_shift(call, tm_tin_shift); }
void tin_shift_backward(Call &call) { run_tin_shift(call, tm_tin_shift_backward); }

void temporal_shift(Call &call) {
  const tm_folds folds = read_folds(call);
  call.run(tm_temporal_shift, call.result_like(0), call.view(0), &folds);
}

void temporal_interlace(Call &call) {
  const tm_interlace interlace = read_interlace(call, 1);
  call.run(tm_temporal_interlace, call.result_like(0), call.view(0), &interlace);
}

void temporal_interlace_backward(Call &call) {
  const tm_interlace interlace = read_interlace(call, 2);
  const auto contiguous_like = [&](size_t i) {
    return call.result(call.tensor(i).sizes(), call.tensor(i).scalar_type());
  };
  const tm_interlace_grads grads{call.result_like(1), contiguous_like(2),
                                 interlace.weight ? contiguous_like(3) : nullptr};
  // A schema has no optional results, so a missing weight gets an empty gradient.
  if (!interlace.weight) call.result({0}, call.tensor(2).scalar_type());
  call.run(tm_temporal_interlace_backward, &grads, call.view(0), call.view(1), &interlace);
}

void batch_to_space(Call &call) {
  run_batch_blocks(call, tm_batch_to_space_shape, tm_batch_to_space);
}

void space_to_batch(Call &call) {
  run_batch_blocks(call, tm_space_to_batch_shape, tm_space_to_batch);
}

void depth_to_space(Call &call) {
  run_depth_blocks(call, tm_depth_to_space_shape, tm_depth_to_space);
}

void space_to_depth(Call &call) {
  run_depth_blocks(call, tm_space_to_depth_shape, tm_space_to_depth);
}

void pixel_shuffle(Call &call) {
  run_blocks(call, tm_pixel_shuffle_shape, tm_pixel_shuffle, call[1].toInt(),
             call.tensor(0).dim() == 4);
}

void pixel_unshuffle(Call &call) {
  run_blocks(call, tm_pixel_unshuffle_shape, tm_pixel_unshuffle, call[1].toInt(),
             call.tensor(0).dim() == 4);
}

void window_partition(Call &call) {
  const tm_windows windows{call.ints(1), call.ints(2), call[3].toBool()};
  const tm_tensor *input = call.view(0);
  at::DimVector shape(input->rank);
  call.run(tm_window_partition_shape, shape.data(), input, &windows);
  call.run(tm_window_partition, call.result(shape, result_dtype(call, {}, call[4])), input,
           &windows, call.view(5));
}

void window_merge(Call &call) {
  const tm_windows windows{read_nonempty(call, 6, "size"), call.ints(2), call[3].toBool()};
  const tm_tensor *input = call.view(0), *residual = call.view(4);
  const tm_ints spatial = call.ints(1);
  at::DimVector shape(spatial.count + 2);
  call.run(tm_window_merge_shape, shape.data(), input, &windows, spatial, residual);
  call.run(tm_window_merge, call.result(shape, result_dtype(call, call[4], call[7])), input,
           &windows, residual, call.view(5));
}

void seqlen2spatial(Call &call) {
  call.run(tm_seqlen2spatial, image_result(call), call.view(0), call.view(1), call.view(2));
}

void spatial2seqlen(Call &call) {
  const at::IntArrayRef sizes = call.tensor(0).sizes();
  if (sizes.size() < 3)
    call.fail(TM_BAD_VALUE, "input has ", sizes.size(), " axes, expected [N, C, *spatial]");
  const int64_t shape[] = {sizes[0], c10::multiply_integers(sizes.slice(2)), sizes[1]};
  call.run(tm_spatial2seqlen, call.result(shape, result_dtype(call, {}, call[1])), call.view(0));
}

void roll_inplace(Call &call) {
  const tm_shifts shifts = read_shifts(call);
  call.run(tm_roll_inplace, call.target(call.tensor(0)), &shifts);
}

void shift_inplace(Call &call) {
  const tm_shifts shifts = read_shifts(call);
  call.run(tm_shift_inplace, call.target(call.tensor(0)), &shifts,
           read_fill(call, call[3], call.tensor(0)));
}

void shift_append_inplace(Call &call) {
  const Tensor &buffer = call.tensor(0);
  Tensor entries = call.tensor(1);
  // C casts between floats as it writes; any other cast is made first.
  if (entries.dtype() != buffer.dtype() &&
      !(is_float(entries.scalar_type()) && is_float(buffer.scalar_type())))
    entries = entries.to(buffer.scalar_type());
  call.run(tm_shift_append, call.target(buffer), stored_as(call, entries, buffer), call[2].toInt());
}

void temporal_shift_inplace(Call &call) {
  const tm_folds folds = read_folds(call);
  call.run(tm_temporal_shift_inplace, call.target(call.tensor(0)), &folds,
           read_fill(call, 0, call.tensor(0)));
}

} // namespace tensormove::kernels
