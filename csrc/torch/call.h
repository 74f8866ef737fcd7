// One call into the C API: its context, its arguments as C structs, its results and its errors.
#pragma once

#include "op.h"
#include "tensormove.h"

#include <exception>
#include <memory_resource>

namespace tensormove {

// Raises the exception for `status`, naming the public op, the cause and the tensors' shapes.
[[noreturn]] void refuse(const c10::FunctionSchema &schema, Arguments args, tm_status status,
                         const std::string &cause);

// A tensor for the C API. It lasts as long as the tensor does.
tm_tensor describe(const Tensor &tensor, const void *data);

// Runs a task of the C API on PyTorch's threads.
void parallel_for(void *, int64_t count, tm_task task, void *argument);

// Whether this build has kernels for the device.
inline bool has_kernels(c10::Device device) {
  return device.is_cpu() || (device.is_cuda() && tm_has_cuda());
}

// A device guard that skips the restore when the device was already current. PyTorch's own asks the
// driver about contexts on every exit, which a call of a few microseconds can feel.
class CudaScope {
public:
  CudaScope() = default;
  CudaScope(const CudaScope &) = delete;
  CudaScope &operator=(const CudaScope &) = delete;
  ~CudaScope();

  // Makes `device` current, and returns its current stream.
  void *enter(c10::Device device);

private:
  std::optional<c10::Device> previous_;
};

class Call {
public:
  // With `check_only` the results are allocated but no data is touched, so the tensors may be meta,
  // fake or on any device. A defined `out` stands in for the result.
  Call(const c10::FunctionSchema &schema, Arguments args, bool check_only, Tensor out = {});
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  const IValue &operator[](size_t i) const { return args_[i]; }
  const Tensor &tensor(size_t i) const { return args_[i].toTensor(); }
  bool check_only() const { return context_.device == TM_CHECK_ONLY; }
  // The trailing `reverse` flag, which in-place ops do not have.
  bool reverse() const { return !is_inplace(schema_) && args_.back().toBool(); }

  // Arguments for C. None gives NULL or an empty list. All last as long as the call.
  const tm_tensor *view(size_t i);
  const tm_tensor *view(const Tensor &tensor);
  const tm_tensor *target(const Tensor &tensor);
  tm_ints ints(size_t i);
  template <class T>
  T *allocate(size_t count) {
    return static_cast<T *>(arena_.allocate(count * sizeof(T), alignof(T)));
  }
  // Keeps a temporary alive until the call ends.
  const Tensor &keep(Tensor tensor) { return temporaries_.emplace_back(std::move(tensor)); }

  // Each of these adds a result.
  const tm_tensor *result(at::IntArrayRef shape, at::ScalarType dtype,
                          at::MemoryFormat format = at::MemoryFormat::Contiguous);
  const tm_tensor *result_like(const Tensor &model, at::ScalarType dtype);
  const tm_tensor *result_like(size_t i) { return result_like(tensor(i), tensor(i).scalar_type()); }
  c10::SmallVector<Tensor, 3> &results() { return results_; }
  const Tensor &out() const { return out_; }

  // Calls a C function with this context, and raises if it fails.
  template <class Function, class... Args>
  void run(Function function, Args... args) {
    finish(function(&context_, args...));
  }

  template <class... Parts>
  [[noreturn]] void fail(tm_status status, const Parts &...parts) const {
    refuse(schema_, args_, status, c10::str(parts...));
  }

private:
  void check_device(const std::string &name, const Tensor &tensor) const;
  const tm_tensor *keep(const tm_tensor &described);
  const void *pretend_address(const Tensor &tensor);
  c10::DispatchKeySet backend() const;
  const tm_tensor *add_result(Tensor tensor);
  void finish(tm_status status);
  static void *scratch(void *call, int64_t bytes);

  const c10::FunctionSchema &schema_;
  Arguments args_;
  Tensor out_;
  c10::Device device_;
  CudaScope cuda_;
  c10::Allocator *allocator_ = nullptr; // NULL when only checking
  tm_context context_{};
  c10::SmallVector<Tensor, 3> results_;
  c10::SmallVector<Tensor, 3> temporaries_;
  c10::SmallVector<const void *, 8> storages_;
  c10::DataPtr scratch_;
  std::exception_ptr scratch_error_;
  alignas(16) std::byte buffer_[1024]; // ordinary calls never reach the heap
  std::pmr::monotonic_buffer_resource arena_{buffer_, sizeof buffer_};
};

} // namespace tensormove
