// The other ways to spell a call: with `out`, with one tensor or one int for a list, with nested
// lists, or in place and returning the input. Each rewrites its arguments and calls an op of
// library.cpp, so autograd, tracing and the transforms only ever see those.
#include "call.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/variable.h>

namespace tensormove {
namespace {

using c10::DispatchKey;
using Rewrite = void (*)(const c10::FunctionSchema &, Stack &);

// ---- Rewriting arguments ----

void as_given(const c10::FunctionSchema &, Stack &) {}

void list_the_tensor(const c10::FunctionSchema &, Stack &args) {
  args[1] = c10::List<Tensor>({args[1].toTensor()});
}

IValue repeated(const IValue &value, int64_t count) {
  return std::vector<c10::SymInt>(std::max<int64_t>(count, 1), value.toSymInt());
}

void flatten(const c10::FunctionSchema &schema, Stack &args, size_t i, size_t width,
             const char *expected) {
  std::vector<c10::SymInt> flat;
  flat.reserve(args[i].toListRef().size() * width);
  for (const IValue &entry : args[i].toListRef()) {
    if (entry.toListRef().size() != width)
      refuse(schema, args, TM_BAD_VALUE,
             c10::str(schema.arguments()[i].name(), " has the entry ", entry, ", expected ",
                      expected));
    for (const IValue &value : entry.toListRef()) flat.push_back(value.toSymInt());
  }
  args[i] = std::move(flat);
}

void flatten_margins(const c10::FunctionSchema &schema, Stack &args) {
  if (args[1].isInt()) args[1] = repeated(args[1], args[0].toTensor().dim() - 2);
  if (!args[2].isNone()) flatten(schema, args, 2, 2, "a (before, after) pair");
}

void flatten_groups(const c10::FunctionSchema &schema, Stack &args) {
  flatten(schema, args, 1, args[2].toListRef().size(), "one int per axis of dims");
}

void require_one_dim(const c10::FunctionSchema &schema, Stack &args) {
  if (args[2].toListRef().size() > 1)
    refuse(schema, args, TM_BAD_VALUE,
           c10::str("shifts is ", args[1], " for dims ", args[2],
                    ", expected each entry to be a sequence with one int per axis"));
}

// Flat windows do not show how many spatial axes there are, but their area does.
void repeat_spatial(const c10::FunctionSchema &, Stack &args) {
  const Tensor &windows = args[0].toTensor();
  int64_t axes = windows.dim() - 2;
  if (axes == 1 && !args[6].isNone()) {
    const auto size = sym_ints(args[6]);
    axes = std::ssize(size);
    if (axes == 1)
      for (c10::SymInt area = size[0]; axes < 3 && area < windows.sym_size(1); area *= size[0])
        ++axes;
  }
  args[1] = repeated(args[1], axes);
}

// ---- out= ----

// Whether a tensor belongs to a transform or a subclass, and so has no memory to check or write.
bool any_wrapped(Arguments args, const Tensor &out) {
  constexpr c10::DispatchKeySet kWrappers{
      DispatchKey::Python,  DispatchKey::Functionalize,    DispatchKey::FuncTorchGradWrapper,
      DispatchKey::Batched, DispatchKey::FuncTorchBatched, DispatchKey::ZeroTensor};
  bool found = false;
  const auto look = [&](size_t, const Tensor &tensor) {
    found |= tensor.key_set().has_any(kWrappers);
  };
  for_each_tensor(args, look);
  look(0, out);
  return found;
}

void check_out(const c10::FunctionSchema &schema, Arguments args, const Tensor &out) {
  const Tensor &input = args[0].toTensor();
  const auto fail = [&](tm_status status, const auto &...parts) {
    refuse(schema, args, status, c10::str("out ", parts...));
  };
  if (out.dtype() != input.dtype())
    fail(TM_BAD_TYPE, "has dtype ", c10::getDtypeNames(out.scalar_type()).first, ", expected ",
         c10::getDtypeNames(input.scalar_type()).first);
  if (out.layout() != at::kStrided) fail(TM_BAD_TYPE, "is sparse, expected a dense tensor");
  if (out.device() != input.device())
    fail(TM_BAD_VALUE, "is on device ", out.device(), ", expected ", input.device());
  if (out.sym_sizes() != input.sym_sizes())
    fail(TM_BAD_VALUE, "has shape ", out.sym_sizes(), ", expected ", input.sym_sizes());
  if (out.is_same(input) && out.sym_numel() != 0)
    fail(TM_BAD_VALUE, "is the input, expected no overlap; the in-place op does that");
  for (const Tensor *tensor : {&input, &out})
    TORCH_CHECK(!(tensor->requires_grad() && at::GradMode::is_enabled()) &&
                    !tensor->_fw_grad(0).defined(),
                schema.name(), ": out= does not support automatic differentiation, but one of ",
                "the arguments requires grad or has a tangent");
}

// The kernel applies the lazy signs of the input and of `out`, but reads shift tensors as stored.
void resolve_shifts(IValue &shifts) {
  if (!shifts.isTensorList()) return;
  c10::List<Tensor> resolved;
  for (const IValue &entry : shifts.toListRef()) {
    const Tensor &table = entry.toTensor();
    resolved.push_back(table.is_neg() ? table.resolve_neg() : table);
  }
  shifts = std::move(resolved);
}

void write_out(const Op &op, const c10::OperatorHandle &handle, Stack args, const Tensor &out) {
  add_defaults(handle.schema(), args);
  check_out(handle.schema(), args, out);
  if (!any_wrapped(args, out)) {
    // A mode or the tracer must see ops that it knows, so then this call only checks.
    const bool native = has_kernels(out.device()) && !c10::impl::dispatch_mode_enabled() &&
                        !c10::impl::tls_is_dispatch_key_included(DispatchKey::Tracer);
    if (out.is_inference()) torch::autograd::impl::bump_version(out); // raises before the write
    if (native) resolve_shifts(args[1]);
    Call call(handle.schema(), args, !native, out);
    op.kernel(call);
    if (native) return torch::autograd::impl::bump_version(out);
  }
  out.copy_(invoke(handle, std::move(args)));
}

// ---- The table ----

struct Overload {
  const char *schema;
  const char *target;
  Rewrite rewrite = as_given;
};

const Overload kOverloads[] = {
    {"roll.Tensor(Tensor input, Tensor shifts, int[1]? dims=None) -> Tensor", "roll.TensorList",
     list_the_tensor},
    {"roll.out(Tensor input, SymInt[1] shifts, int[1]? dims=None, *, Tensor(a!) out) -> Tensor(a!)",
     "roll"},
    {"roll.Tensor_out(Tensor input, Tensor shifts, int[1]? dims=None, *, Tensor(a!) out)"
     " -> Tensor(a!)",
     "roll.TensorList", list_the_tensor},
    {"roll.TensorList_out(Tensor input, Tensor[] shifts, int[1]? dims=None, *, Tensor(a!) out)"
     " -> Tensor(a!)",
     "roll.TensorList"},

    {"shift.Tensor(Tensor input, Tensor shifts, int[1] dims, Scalar fill_value=0) -> Tensor",
     "shift.TensorList", list_the_tensor},
    {"shift.out(Tensor input, SymInt[1] shifts, int[1] dims, Scalar fill_value=0, *,"
     " Tensor(a!) out) -> Tensor(a!)",
     "shift"},
    {"shift.Tensor_out(Tensor input, Tensor shifts, int[1] dims, Scalar fill_value=0, *,"
     " Tensor(a!) out) -> Tensor(a!)",
     "shift.TensorList", list_the_tensor},
    {"shift.TensorList_out(Tensor input, Tensor[] shifts, int[1] dims, Scalar fill_value=0, *,"
     " Tensor(a!) out) -> Tensor(a!)",
     "shift.TensorList"},

    {"group_shift(Tensor input, SymInt[] shifts, int[1] dims, int group_dim=1,"
     " SymInt[1]? sizes=None) -> Tensor",
     "group_shift_flat", require_one_dim},
    {"group_shift.nested(Tensor input, SymInt[][] shifts, int[1] dims, int group_dim=1,"
     " SymInt[1]? sizes=None) -> Tensor",
     "group_shift_flat", flatten_groups},

    {"batch_to_space(Tensor input, int[] block, SymInt[][]? crops=None, bool channels_first=False)"
     " -> Tensor",
     "batch_to_space_flat", flatten_margins},
    {"batch_to_space.int(Tensor input, int block, SymInt[][]? crops=None,"
     " bool channels_first=False) -> Tensor",
     "batch_to_space_flat", flatten_margins},
    {"space_to_batch(Tensor input, int[] block, SymInt[][]? paddings=None,"
     " bool channels_first=False) -> Tensor",
     "space_to_batch_flat", flatten_margins},
    {"space_to_batch.int(Tensor input, int block, SymInt[][]? paddings=None,"
     " bool channels_first=False) -> Tensor",
     "space_to_batch_flat", flatten_margins},

    {"window_merge.int(Tensor windows, SymInt spatial, SymInt[1] shift=0, bool roll_first=False,"
     " Tensor? residual=None, Tensor? scale=None, SymInt[1]? size=None) -> Tensor",
     "window_merge", repeat_spatial},

    {"roll_(Tensor(a!) input, SymInt[1] shifts, int[1]? dims=None) -> Tensor(a!)", "roll_inplace"},
    {"shift_(Tensor(a!) input, SymInt[1] shifts, int[1] dims, Scalar fill_value=0) -> Tensor(a!)",
     "shift_inplace"},
    {"shift_append_(Tensor(a!) buffer, Tensor new, int dim) -> Tensor(a!)", "shift_append_inplace"},
    {"temporal_shift_(Tensor(a!) input, SymInt segments, int fold_div=8) -> Tensor(a!)",
     "temporal_shift_inplace"},
};

class Redirect {
public:
  explicit Redirect(const Overload &overload)
      : rewrite_(overload.rewrite), op_(find_record(overload.target)),
        target_(find_op(overload.target)) {}

  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet, Stack &stack) const {
    const c10::FunctionSchema &schema = handle.schema();
    const size_t count = schema.arguments().size();
    // TorchScript keeps other values below the arguments.
    Stack args = stack.size() == count ? std::exchange(stack, {}) : torch::jit::pop(stack, count);
    rewrite_(schema, args);
    Tensor result;
    if (schema.arguments().back().is_out()) {
      result = torch::jit::pop(args).toTensor();
      write_out(op_, target_, std::move(args), result);
    } else if (op_.copying) {
      result = args[0].toTensor();
      // torch.func.functionalize can only undo PyTorch's own mutations.
      if (result.key_set().has(DispatchKey::Functionalize))
        result.copy_(op_.copying(std::move(args)));
      else
        target_.callBoxed(args);
    } else {
      result = invoke(target_, std::move(args));
    }
    stack.emplace_back(std::move(result));
  }

private:
  Rewrite rewrite_;
  const Op &op_;
  c10::OperatorHandle target_;
};

} // namespace

void register_overloads(torch::Library &library) {
  for (const Overload &overload : kOverloads) {
    library.def(overload.schema, {at::Tag::pt2_compliant_tag});
    const std::string name = name_in(overload.schema);
    for (const auto key :
         {DispatchKey::CompositeImplicitAutograd, DispatchKey::FuncTorchBatchedDecomposition})
      library.impl(name.c_str(), torch::dispatch(key, boxed(Redirect(overload))));
    for (const auto key : {DispatchKey::Tracer, DispatchKey::Conjugate, DispatchKey::Negative})
      library.impl(name.c_str(), torch::dispatch(key, torch::CppFunction::makeFallthrough()));
  }
}

} // namespace tensormove
