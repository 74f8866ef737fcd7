#include "op.h"

namespace tensormove {

c10::OperatorHandle find_op(std::string_view name) {
  const size_t dot = name.find('.');
  const std::string qualified = "tensormove::" + std::string(name.substr(0, dot));
  const std::string overload(dot == name.npos ? "" : name.substr(dot + 1));
  return c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), overload.c_str());
}

void add_defaults(const c10::FunctionSchema &schema, Stack &stack) {
  const auto &arguments = schema.arguments();
  for (size_t i = stack.size(); i < arguments.size(); ++i)
    stack.push_back(arguments[i].default_value().value());
}

Tensor invoke(const c10::OperatorHandle &op, Stack stack) {
  add_defaults(op.schema(), stack);
  op.callBoxed(stack);
  return std::move(stack.front()).toTensor();
}

void run_composition(const Op &op, const c10::FunctionSchema &schema, Stack &stack) {
  const size_t count = schema.arguments().size();
  const Tensors results = op.composition(torch::jit::last(stack, count));
  torch::jit::drop(stack, count);
  stack.insert(stack.end(), results.begin(), results.end());
}

std::vector<c10::SymInt> sym_ints(const IValue &list) {
  std::vector<c10::SymInt> values;
  for (const IValue &item : list.toListRef()) values.push_back(item.toSymInt());
  return values;
}

} // namespace tensormove
