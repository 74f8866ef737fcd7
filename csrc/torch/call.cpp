#include "call.h"
#include "tuning.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace tensormove {
namespace {

// Page faults on a fresh buffer cost several times the copy. NumPy starts at the same size.
constexpr size_t kHugePageThreshold = 4 << 20;

void advise_huge_pages([[maybe_unused]] const Tensor &tensor) {
#ifdef MADV_HUGEPAGE
  const size_t bytes = tensor.nbytes();
  if (bytes < kHugePageThreshold) return;
  char *data = static_cast<char *>(tensor.mutable_data_ptr());
  const size_t page = getpagesize(), skip = -reinterpret_cast<uintptr_t>(data) & (page - 1);
  madvise(data + skip, (bytes - skip) & ~(page - 1), MADV_HUGEPAGE);
#endif
}

tm_dtype c_dtype(const Tensor &tensor) {
  switch (tensor.scalar_type()) {
  case at::kInt:
    return TM_INT32;
  case at::kLong:
    return TM_INT64;
  case at::kHalf:
    return TM_FLOAT16;
  case at::kBFloat16:
    return TM_BFLOAT16;
  case at::kFloat:
    return TM_FLOAT32;
  case at::kDouble:
    return TM_FLOAT64;
  default:
    return static_cast<tm_dtype>(TM_BYTES1 + __builtin_ctzl(tensor.itemsize()));
  }
}

// roll_inplace is roll_ to the user, and group_shift_flat is group_shift.
std::string public_name(const c10::FunctionSchema &schema) {
  std::string name = schema.name().substr(schema.name().rfind(':') + 1);
  for (const std::string_view suffix : {"inplace", "_flat"})
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  return name;
}

} // namespace

tm_tensor describe(const Tensor &tensor, const void *data) {
  return {const_cast<void *>(data), c_dtype(tensor), static_cast<int>(tensor.dim()),
          tensor.sizes().data(), tensor.strides().data()};
}

void parallel_for(void *, int64_t count, tm_task task, void *argument) {
  at::parallel_for(0, count, 1, [=](int64_t begin, int64_t end) { task(argument, begin, end); });
}

void refuse(const c10::FunctionSchema &schema, Arguments args, tm_status status,
            const std::string &cause) {
  std::ostringstream text;
  text << public_name(schema) << ": " << cause;
  const char *separator = " (";
  for_each_tensor(args, [&](size_t i, const Tensor &tensor) {
    text << std::exchange(separator, ", ") << schema.arguments()[i].name() << ": "
         << c10::getDtypeNames(tensor.scalar_type()).first << ' ' << tensor.sym_sizes();
  });
  text << ')';
  TORCH_CHECK_INDEX(status != TM_BAD_AXIS, text.str());
  TORCH_CHECK_TYPE(status != TM_BAD_TYPE, text.str());
  TORCH_CHECK_VALUE(status != TM_BAD_VALUE, text.str());
  TORCH_CHECK(false, text.str());
}

void *CudaScope::enter(c10::Device device) {
  const auto *cuda = c10::impl::getDeviceGuardImpl(at::kCUDA);
  if (const c10::Device current = cuda->exchangeDevice(device); current != device)
    previous_ = current;
  return cuda->getStreamNativeHandle(cuda->getStream(device));
}

CudaScope::~CudaScope() {
  if (previous_) c10::impl::getDeviceGuardImpl(at::kCUDA)->uncheckedSetDevice(*previous_);
}

Call::Call(const c10::FunctionSchema &schema, Arguments args, bool check_only, Tensor out)
    : schema_(schema), args_(args), out_(std::move(out)), device_(tensor(0).device()) {
  for_each_tensor(args, [&](size_t i, const Tensor &tensor) {
    // As everywhere in PyTorch, a number may come as a CPU tensor with no axes.
    if (args[i].isList() && tensor.dim() == 0 && tensor.device().is_cpu()) return;
    check_device(schema.arguments()[i].name(), tensor);
  });
  context_.tuning = current_tuning();
  context_.parallel_for = parallel_for;
  context_.scratch = scratch;
  context_.user = this;
  if (check_only) {
    context_.device = TM_CHECK_ONLY;
  } else if (device_.is_cuda()) {
    at::globalContext().lazyInitDevice(at::kCUDA);
    context_.device = TM_CUDA;
    context_.stream = cuda_.enter(device_);
    // Unlike c10::GetAllocator, this follows a switch to a pluggable allocator.
    allocator_ = at::detail::getCUDAHooks().getCUDADeviceAllocator();
  } else {
    context_.threads = at::get_num_threads();
    allocator_ = c10::GetCPUAllocator();
  }
}

void Call::check_device(const std::string &name, const Tensor &tensor) const {
  if (tensor.device() != device_)
    fail(TM_BAD_VALUE, name, " is on device ", tensor.device(), ", expected ", device_);
  if (tensor.layout() != at::kStrided || tensor.is_quantized())
    fail(TM_BAD_TYPE, name, " is sparse or quantized, expected a dense tensor");
}

const tm_tensor *Call::keep(const tm_tensor &described) {
  return new (allocate<tm_tensor>(1)) tm_tensor(described);
}

// Gives each storage a range of its own, so that C finds the overlaps of tensors that have no data.
const void *Call::pretend_address(const Tensor &tensor) {
  const void *storage = tensor.unsafeGetTensorImpl();
  if (tensor.has_storage()) storage = tensor.storage().unsafeGetStorageImpl();
  const size_t index = std::find(storages_.begin(), storages_.end(), storage) - storages_.begin();
  if (index == storages_.size()) storages_.push_back(storage);
  const uintptr_t base = uintptr_t{index + 1} << 56;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is compared, never followed
  return reinterpret_cast<const void *>(base + tensor.storage_offset() * tensor.itemsize());
}

const tm_tensor *Call::view(size_t i) {
  return args_[i].isTensor() && tensor(i).defined() ? view(tensor(i)) : nullptr;
}

const tm_tensor *Call::view(const Tensor &tensor) {
  return keep(describe(tensor, check_only() ? pretend_address(tensor) : tensor.const_data_ptr()));
}

const tm_tensor *Call::target(const Tensor &tensor) {
  return keep(describe(tensor, check_only() ? pretend_address(tensor) : tensor.mutable_data_ptr()));
}

tm_ints Call::ints(size_t i) {
  if (args_[i].isNone()) return {};
  const auto items = args_[i].toListRef();
  int64_t *values = allocate<int64_t>(items.size());
  std::transform(items.begin(), items.end(), values, [](const IValue &v) { return v.toInt(); });
  return {values, static_cast<int>(items.size())};
}

const tm_tensor *Call::add_result(Tensor tensor) {
  if (context_.device == TM_CPU) advise_huge_pages(tensor);
  return target(results_.emplace_back(std::move(tensor)));
}

c10::DispatchKeySet Call::backend() const {
  return c10::DispatchKeySet(device_.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU);
}

// Going straight to the allocator saves a dispatch and, on CUDA, two more device guards.
const tm_tensor *Call::result(at::IntArrayRef shape, at::ScalarType dtype,
                              at::MemoryFormat format) {
  if (allocator_)
    return add_result(at::detail::empty_generic(shape, allocator_, backend(), dtype, format));
  return add_result(at::empty(shape, at::device(device_).dtype(dtype), format));
}

const tm_tensor *Call::result_like(const Tensor &model, at::ScalarType dtype) {
  if (out_.defined()) return target(out_);
  const at::IntArrayRef shape = model.sizes();
  at::IntArrayRef strides = model.strides();
  std::vector<int64_t> dense;
  if (!model.is_non_overlapping_and_dense())
    strides = dense = at::infer_dense_strides(shape, strides);
  if (allocator_)
    return add_result(
        at::detail::empty_strided_generic(shape, strides, allocator_, backend(), dtype));
  return add_result(at::empty_strided(shape, strides, at::device(device_).dtype(dtype)));
}

// The allocator reuses CUDA memory in stream order, so it may be freed once the work is queued.
void *Call::scratch(void *user, int64_t bytes) {
  Call &call = *static_cast<Call *>(user);
  try {
    call.scratch_ = call.allocator_->allocate(std::max<int64_t>(bytes, 1));
    return call.scratch_.get();
  } catch (...) { // an exception must not unwind through C
    call.scratch_error_ = std::current_exception();
    return nullptr;
  }
}

void Call::finish(tm_status status) {
  if (scratch_error_) std::rethrow_exception(scratch_error_);
  if (status != TM_OK) fail(status, static_cast<const char *>(context_.message));
  note_kernels(context_.kernels);
}

} // namespace tensormove
