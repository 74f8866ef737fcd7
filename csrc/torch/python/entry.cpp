// The short way from Python into the dispatcher, at a third of the cost of torch.ops.
//
// It serves plain arguments only: exact tensors, ints, lists and tuples, with no torch function
// mode. For anything else it returns None, and tensormove/_dispatch.py converts the arguments or
// says what is wrong with them. It finds the ops by name, and does not link to their library.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/jit/frontend/tracer.h>

namespace {

namespace py = pybind11;
using c10::IValue;
using c10::TypeKind;

// Each reader stores the value of `object` and returns true, or declines.
using Reader = bool (*)(PyObject *object, IValue &value);

bool read_tensor(PyObject *object, IValue &value) {
  if (!THPVariable_CheckExact(object)) return false;
  value = THPVariable_Unpack(object);
  return true;
}

bool read_int(PyObject *object, IValue &value) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow = 0;
  value = static_cast<int64_t>(PyLong_AsLongLongAndOverflow(object, &overflow));
  return overflow == 0;
}

bool read_bool(PyObject *object, IValue &value) {
  value = object == Py_True;
  return PyBool_Check(object);
}

bool read_number(PyObject *object, IValue &value) {
  if (!PyFloat_CheckExact(object)) return read_int(object, value) || read_bool(object, value);
  value = PyFloat_AS_DOUBLE(object);
  return true;
}

bool read_string(PyObject *object, IValue &value) {
  if (!PyUnicode_CheckExact(object)) return false;
  value = py::handle(object).cast<std::string>();
  return true;
}

bool read_dtype(PyObject *object, IValue &value) {
  if (!THPDtype_Check(object)) return false;
  value = reinterpret_cast<THPDtype *>(object)->scalar_type;
  return true;
}

bool read_memory_format(PyObject *object, IValue &value) {
  if (!THPMemoryFormat_Check(object)) return false;
  value = reinterpret_cast<THPMemoryFormat *>(object)->memory_format;
  return true;
}

template <class Element, Reader read_item>
bool read_list(PyObject *object, IValue &value) {
  if (!PyTuple_Check(object) && !PyList_CheckExact(object)) return false;
  const Py_ssize_t count = PySequence_Fast_GET_SIZE(object);
  auto list = c10::impl::toList(c10::List<Element>());
  list.reserve(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    IValue item;
    if (!read_item(PySequence_Fast_GET_ITEM(object, i), item)) return false;
    list.push_back(std::move(item));
  }
  value = std::move(list);
  return true;
}

constexpr Reader read_ints = read_list<int64_t, read_int>;

Reader reader_for(const c10::Type &type) {
  switch (type.kind()) {
  case TypeKind::OptionalType:
    return reader_for(*type.containedType(0));
  case TypeKind::ListType:
    if (type.containedType(0)->kind() == TypeKind::TensorType)
      return read_list<at::Tensor, read_tensor>;
    if (type.containedType(0)->kind() == TypeKind::ListType)
      return read_list<c10::List<int64_t>, read_ints>;
    return read_ints;
  case TypeKind::TensorType:
    return read_tensor;
  case TypeKind::IntType:
  case TypeKind::SymIntType:
    return read_int;
  case TypeKind::BoolType:
    return read_bool;
  case TypeKind::NumberType:
    return read_number;
  case TypeKind::StringType:
    return read_string;
  case TypeKind::ScalarTypeType:
    return read_dtype;
  case TypeKind::MemoryFormatType:
    return read_memory_format;
  default:
    TORCH_CHECK(false, "tensormove cannot read an argument of type ", type.str());
  }
}

// No op changes its lists, so those of one small int are made once: most calls pass two of them.
IValue repeated(int64_t value, int count) {
  constexpr int64_t kSmall = 16;
  const auto make = [](int64_t value, int count) {
    c10::List<int64_t> list;
    list.resize(count, value);
    return IValue(std::move(list));
  };
  static const auto singles = [&] {
    std::array<IValue, 2 * kSmall + 1> lists;
    for (int64_t i = -kSmall; i <= kSmall; ++i) lists[i + kSmall] = make(i, 1);
    return lists;
  }();
  return count == 1 && -kSmall <= value && value <= kSmall ? singles[value + kSmall]
                                                           : make(value, count);
}

class Parameter {
public:
  explicit Parameter(const c10::Argument &argument)
      : read_(reader_for(*argument.real_type())),
        optional_(argument.type()->kind() == TypeKind::OptionalType),
        repeats_(argument.N().value_or(0)) {}

  bool read(PyObject *object, IValue &value) const {
    if (object == Py_None) return optional_;
    if (repeats_ == 0 || !read_int(object, value)) return read_(object, value);
    value = repeated(value.toInt(), repeats_); // a bare int for `int[N]`
    return true;
  }

private:
  Reader read_;
  bool optional_;
  int repeats_;
};

class Overload {
public:
  explicit Overload(c10::OperatorHandle op) : op_(std::move(op)) {
    for (const c10::Argument &argument : op_.schema().arguments())
      if (!argument.kwarg_only() || argument.is_out()) parameters_.emplace_back(argument);
  }

  // `objects` are the public function's arguments in order. An unused `out` is a trailing None.
  bool read(c10::ArrayRef<PyObject *> objects, std::vector<IValue> &stack) const {
    const auto &arguments = op_.schema().arguments();
    if (objects.size() > parameters_.size()) {
      if (objects.back() != Py_None) return false;
      objects = objects.slice(0, parameters_.size());
    }
    stack.clear();
    stack.resize(arguments.size());
    for (size_t i = 0; i < objects.size(); ++i)
      if (!parameters_[i].read(objects[i], stack[i])) return false;
    for (size_t i = objects.size(); i < arguments.size(); ++i)
      stack[i] = arguments[i].default_value().value();
    return true;
  }

  void call(std::vector<IValue> &stack) const {
    const py::gil_scoped_release unlocked;
    op_.callBoxed(stack);
  }

private:
  c10::OperatorHandle op_;
  std::vector<Parameter> parameters_;
};

PyObject *call_first_match(const std::vector<Overload> &overloads, const py::tuple &args) {
  HANDLE_TH_ERRORS
  if (at::impl::torch_function_mode_enabled()) Py_RETURN_NONE;
  const c10::ArrayRef<PyObject *> objects(PySequence_Fast_ITEMS(args.ptr()), args.size());
  std::vector<IValue> stack;
  for (const Overload &overload : overloads) {
    if (!overload.read(objects, stack)) continue;
    overload.call(stack);
    return THPVariable_Wrap(std::move(stack.front()).toTensor());
  }
  Py_RETURN_NONE;
  END_HANDLE_TH_ERRORS
}

py::cpp_function make_entry(const std::string &name, const std::vector<std::string> &names) {
  std::vector<Overload> overloads;
  overloads.reserve(names.size());
  for (const std::string &overload : names)
    overloads.emplace_back(
        c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str()));
  return py::cpp_function([overloads = std::move(overloads)](const py::tuple &args) {
    PyObject *result = call_first_match(overloads, args);
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  });
}

// torch.jit.trace hands out sizes as tensors. These tell it where an int argument of the next op
// came from, as PyTorch's own argument parser does, so that the trace is right for other sizes too.
using torch::jit::tracer::ArgumentStash;

int64_t trace_int(const std::string &name, const at::Tensor &size) {
  ArgumentStash::stashValue(name, 0, size, c10::IntType::get());
  return size.item<int64_t>();
}

int64_t trace_entry(const std::string &name, size_t count, size_t index, const at::Tensor &size) {
  ArgumentStash::stashIntArrayRefElem(name, count, index, size);
  return size.item<int64_t>();
}

} // namespace

PYBIND11_MODULE(TM_MODULE_NAME, module) {
  module.def("make_entry", make_entry,
             "Returns a function that calls the first overload to fit a tuple of arguments.");
  module.def("trace_int", trace_int);
  module.def("trace_entry", trace_entry);
}
