// Backward and forward mode for every op, driven by its record and its schema.
//
// Unless its record has a `tangent`, an op is linear in its floating-point tensors taken together,
// with two exceptions that go by name: `scale` multiplies the first argument, and `fill_value` is a
// constant, which derivatives drop.
#include "derivatives.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/headeronly/version.h>

namespace tensormove {
namespace {

namespace autograd = torch::autograd;
using torch::dynamo::autograd::CompiledNodeArgs;
using torch::dynamo::autograd::SwapSavedVariables;

bool is_differentiable(const Tensor &tensor) {
  return autograd::isDifferentiableType(tensor.scalar_type());
}

bool requires_grad(const IValue &arg) { return arg.isTensor() && arg.toTensor().requires_grad(); }

void drop_fill(const c10::FunctionSchema &schema, Stack &args) {
  if (const auto fill = schema.argumentIndexWithName("fill_value")) args[*fill] = 0;
}

class MoveBackward final : public autograd::Node {
public:
  MoveBackward(const Op &op, const c10::FunctionSchema &schema, Arguments args)
      : op_(op), schema_(schema), args_(args.vec()) {
    drop_fill(schema, args_);
    // Edges and operands go by position, up to the last parameter that can be a tensor.
    size_t count = 1;
    if (op.gradients) {
      for (size_t i = 0; i < args.size(); ++i)
        if (at::TensorType::get()->isSubtypeOf(*schema.arguments()[i].type())) count = i + 1;
      operands_.resize(count);
    }
    autograd::edge_list edges(count);
    for_each_tensor(args, [&](size_t i, const Tensor &tensor) {
      args_[i] = IValue();
      if (must_save(args, i, tensor)) {
        saved_.emplace_back(tensor, false);
        saved_at_.push_back(static_cast<int64_t>(i));
      }
      if (i >= count) return;
      edges[i] = autograd::impl::gradient_edge(tensor);
      if (op.gradients)
        operands_[i] = {tensor.sym_sizes().vec(), tensor.scalar_type(),
                        tensor.dim() > 2 && TORCH_GUARD_OR_FALSE(tensor.sym_stride(1).sym_eq(1))};
    });
    set_next_edges(std::move(edges));
  }

  std::string name() const override { return schema_.name() + "_backward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (auto &saved : saved_) saved.reset_data();
  }

  void compiled_args(CompiledNodeArgs &key) const override {
    key.collect(name_in(op_.schema));
    for (const IValue &arg : args_) {
      key.collect(arg.isNone());
      key.collect(arg, /*nested=*/true); // a constant of the graph, not one of its inputs
    }
    key.collect(saved_at_);
    key.collect(saved_, /*is_output=*/false);
    for (const Operand &operand : operands_) {
      key.collect(operand.sizes);
      key.collect(operand.dtype);
      key.collect(operand.channels_last);
    }
  }

  Tensors apply_with_saved(const Tensors &grads, SwapSavedVariables &swap) override {
    swap.before(saved_);
    for (Operand &operand : operands_) swap.before(operand.sizes);
    Tensors results = apply(Tensors(grads));
    swap.after(saved_);
    for (Operand &operand : operands_) swap.after(operand.sizes);
    return results;
  }

private:
  // Shift tables are always needed, and each factor of a product only for the other's gradient.
  bool must_save(Arguments args, size_t i, const Tensor &tensor) const {
    if (op_.tangent) return true;
    if (op_.adjoint) return !is_differentiable(tensor);
    const auto scale = schema_.argumentIndexWithName("scale");
    if (!scale) return false;
    return i == 0 ? requires_grad(args[*scale])
                  : std::cmp_equal(i, *scale) && requires_grad(args[0]);
  }

  Stack saved_arguments() {
    const std::lock_guard lock(mutex_);
    Stack args = args_;
    for (size_t k = 0; k < saved_.size(); ++k) {
      IValue &arg = args[saved_at_[k]];
      if (schema_.arguments()[saved_at_[k]].type()->kind() != c10::TypeKind::ListType) {
        arg = saved_[k].unpack();
        continue;
      }
      if (arg.isNone()) arg = c10::List<Tensor>();
      arg.toTensorList().push_back(saved_[k].unpack());
    }
    return args;
  }

  Tensors apply(Tensors &&grads) override {
    if (!grads[0].defined()) return Tensors(num_outputs());
    Stack args = saved_arguments();
    if (op_.gradients) {
      std::vector<bool> needed(num_outputs());
      for (size_t i = 0; i < needed.size(); ++i) needed[i] = task_should_compute_output(i);
      Tensors results = op_.gradients({grads[0], std::move(args), operands_, std::move(needed)});
      results.resize(num_outputs());
      return results;
    }
    const c10::OperatorHandle adjoint = find_op(op_.adjoint);
    args[0] = std::move(grads[0]);
    add_defaults(adjoint.schema(), args);
    if (const auto reverse = adjoint.schema().argumentIndexWithName("reverse"))
      args[*reverse] = !args[*reverse].toBool();
    return {invoke(adjoint, std::move(args))};
  }

  const Op &op_;
  const c10::FunctionSchema &schema_;
  Stack args_; // None in place of tensors
  std::vector<autograd::SavedVariable> saved_;
  std::vector<int64_t> saved_at_;
  std::vector<Operand> operands_;
};

// PyTorch 2.13 moved nodes from shared_ptr to intrusive_ptr, and 2.14 added creation hooks.
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 13
auto make_node(const Op &op, const c10::FunctionSchema &schema, Arguments args) {
  return c10::intrusive_ptr<autograd::Node>(c10::make_intrusive<MoveBackward>(op, schema, args));
}
#else
auto make_node(const Op &op, const c10::FunctionSchema &schema, Arguments args) {
  return std::shared_ptr<autograd::Node>(new MoveBackward(op, schema, args), autograd::deleteNode);
}
#endif

using NodePtr = decltype(autograd::Edge::function);

void attach(const Tensor &result, const NodePtr &node, bool inplace) {
  if (!inplace) autograd::set_history(result, node);
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
  // For a view, the node to announce is the one that wraps ours in the base's history.
  autograd::fire_node_creation_hooks(inplace ? autograd::rebase_history(result, node) : node);
#else
  if (inplace) autograd::rebase_history(result, node);
#endif
}

// ---- Forward mode ----

Forward split_duals(Stack args) {
  Tensors tangents(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    const Tensor dual = tensor_or_undefined(args[i]);
    if (!autograd::isFwGradDefined(dual)) continue;
    tangents[i] = dual._fw_grad(0);
    if (tangents[i].dtype() != dual.dtype()) tangents[i] = tangents[i].to(dual.scalar_type());
    args[i] = dual._fw_primal(0);
  }
  return {std::move(args), std::move(tangents)};
}

Tensor linear_tangent(const Op &op, const c10::OperatorHandle &handle, const Forward &forward) {
  const auto scale = handle.schema().argumentIndexWithName("scale");
  // The op on `tangents`, with zeros for the other tensors in which it is linear.
  const auto apply = [&](const Tensors &tangents) {
    Stack args = forward.args;
    drop_fill(handle.schema(), args);
    for (size_t i = 0; i < args.size(); ++i) {
      const bool is_scale = scale && std::cmp_equal(i, *scale);
      if (tangents[i].defined())
        args[i] = tangents[i];
      else if (!is_scale && args[i].isTensor() && (!op.adjoint || i == 0))
        args[i] = at::zeros_like(args[i].toTensor());
    }
    return op.copying ? op.copying(std::move(args)) : invoke(handle, std::move(args));
  };
  if (!scale || !forward.tangents[*scale].defined()) return apply(forward.tangents);

  Tensors of_data = forward.tangents, of_scale(of_data.size());
  std::swap(of_data[*scale], of_scale[*scale]);
  of_scale[0] = forward.args[0].toTensor();
  return apply(of_data) + apply(of_scale);
}

void set_tangent(const Op &op, const c10::OperatorHandle &handle, Stack duals,
                 const Tensor &result) {
  const Forward forward = split_duals(std::move(duals));
  Tensor tangent = op.tangent ? op.tangent(forward) : linear_tangent(op, handle, forward);
  const bool inplace = is_inplace(handle.schema());
  // Views share their base's tangent, so an existing one must be updated where it lies.
  if (inplace && autograd::isFwGradDefined(result)) tangent = result._fw_grad(0).copy_(tangent);
  result._set_fw_grad(tangent, 0, inplace);
}

// ---- Kernels ----

void redispatch_below_autograd(const c10::OperatorHandle &handle, c10::DispatchKeySet keys,
                               Stack &stack) {
  const at::AutoDispatchBelowAutograd guard;
  handle.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
}

void run_autograd(const Op &op, const c10::OperatorHandle &handle, c10::DispatchKeySet keys,
                  Stack &stack) {
  const c10::FunctionSchema &schema = handle.schema();
  const Arguments args = torch::jit::last(stack, schema.arguments().size());
  bool backward = false, forward = false;
  for (const IValue &arg : args) {
    backward |= requires_grad(arg);
    forward |= arg.isTensor() && autograd::isFwGradDefined(arg.toTensor());
  }
  backward = backward && at::GradMode::is_enabled();
  if (!(backward || forward) || !is_differentiable(args[0].toTensor()))
    return redispatch_below_autograd(handle, keys, stack);

  if (op.composition) return run_composition(op, schema, stack);

  const bool inplace = is_inplace(schema);
  const Tensor first = args[0].toTensor();
  if (inplace) autograd::check_inplace(first, backward);
  const NodePtr node = backward ? make_node(op, schema, args) : NodePtr();
  Stack duals = forward ? args.vec() : Stack();
  redispatch_below_autograd(handle, keys, stack);
  const Tensor result = inplace ? first : stack.back().toTensor();
  if (node) attach(result, node, inplace);
  if (forward) set_tangent(op, handle, std::move(duals), result);
}

void run_counting_version(const c10::OperatorHandle &handle, c10::DispatchKeySet keys,
                          Stack &stack) {
  const Tensor target = torch::jit::last(stack, handle.schema().arguments().size())[0].toTensor();
  // Bumping the version of an inference tensor raises, and that must come before the write.
  if (target.is_inference()) autograd::increment_version(target);
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    handle.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, &stack);
  }
  autograd::increment_version(target);
}

} // namespace

void register_autograd(torch::Library &library, const Op &op) {
  const std::string name = name_in(op.schema);
  const auto kernel = [&op](const auto &handle, auto keys, Stack &stack) {
    run_autograd(op, handle, keys, stack);
  };
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::Autograd, boxed(kernel)));
  if (op.copying)
    library.impl(name.c_str(),
                 torch::dispatch(c10::DispatchKey::ADInplaceOrView, boxed(run_counting_version)));
}

} // namespace tensormove
