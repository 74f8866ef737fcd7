// The record of an op. Every dispatcher kernel is boxed and driven by such a record, so an op costs
// a schema and a few lines instead of a set of template instances.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string>
#include <string_view>
#include <vector>

namespace tensormove {

using at::Tensor;
using c10::IValue;
using Arguments = c10::ArrayRef<IValue>;
using Stack = std::vector<IValue>;
using Tensors = std::vector<Tensor>;

class Call;
struct Backward;
struct Forward;

struct Op {
  const char *schema;
  // Allocates the results and calls the C function.
  void (*kernel)(Call &);
  // The op that takes the gradient in place of the first argument, and otherwise the same
  // arguments. Where it has a `reverse` flag, that is flipped.
  const char *adjoint = nullptr;
  // For an op with no such adjoint: the gradient of each argument, by position.
  Tensors (*gradients)(const Backward &) = nullptr;
  // For an op that is not linear: the result's tangent. Its backward gets all of its tensors.
  Tensor (*tangent)(const Forward &) = nullptr;
  // For an in-place op: the result as a new tensor.
  Tensor (*copying)(Stack) = nullptr;
  // For an op with no derivative of its own: the results, from differentiable ops.
  Tensors (*composition)(Arguments) = nullptr;
};

// The record of `name` or `name.overload`, without the namespace.
const Op &find_record(std::string_view name);

// The dispatcher's handle for the same kind of name.
c10::OperatorHandle find_op(std::string_view name);

// Appends the defaults of the arguments that `stack` leaves out.
void add_defaults(const c10::FunctionSchema &schema, Stack &stack);

// Calls an op that has one result.
Tensor invoke(const c10::OperatorHandle &op, Stack stack);
inline Tensor invoke(std::string_view name, Stack stack) {
  return invoke(find_op(name), std::move(stack));
}

// Replaces the arguments on the stack by the results of `op.composition`.
void run_composition(const Op &op, const c10::FunctionSchema &schema, Stack &stack);

// The ops that write to their first argument return nothing, which torch.compile needs.
inline bool is_inplace(const c10::FunctionSchema &schema) { return schema.returns().empty(); }

inline Tensor tensor_or_undefined(const IValue &value) {
  return value.isTensor() ? value.toTensor() : Tensor();
}

std::vector<c10::SymInt> sym_ints(const IValue &list);

// Calls `visit(position, tensor)` for each tensor among the arguments, those in lists included.
template <class Visit>
void for_each_tensor(Arguments args, Visit visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].isTensor()) {
      if (args[i].toTensor().defined()) visit(i, args[i].toTensor());
    } else if (args[i].isList()) {
      for (const IValue &item : args[i].toListRef()) {
        if (!item.isTensor()) break;
        visit(i, item.toTensor());
      }
    }
  }
}

// Wraps `kernel(op, keys, stack)` for the dispatcher.
template <class Kernel>
torch::CppFunction boxed(Kernel kernel) {
  struct Functor final : c10::OperatorKernel {
    explicit Functor(Kernel kernel) : kernel(std::move(kernel)) {}
    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys, Stack *stack) {
      kernel(op, keys, *stack);
    }
    Kernel kernel;
  };
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Functor>(std::move(kernel)));
}

// The `name` or `name.overload` that a schema starts with.
inline std::string name_in(std::string_view schema) {
  return std::string(schema.substr(0, schema.find('(')));
}

void register_autograd(torch::Library &library, const Op &op);
void register_overloads(torch::Library &library);

} // namespace tensormove
