// Runs a saved TorchScript module that calls tensormove, in a process with no Python.
//
//   run_module OPS_LIBRARY MODULE
#include <dlfcn.h>
#include <torch/script.h>

#include <iostream>

int main(int count, char **words) try {
  if (count != 3) {
    std::cerr << "usage: " << words[0] << " OPS_LIBRARY MODULE\n";
    return 2;
  }
  // Loading the library registers the ops, and must come before loading the module.
  if (!dlopen(words[1], RTLD_NOW)) {
    std::cerr << dlerror() << "\n";
    return 1;
  }
  torch::jit::Module module = torch::jit::load(words[2]);

  at::Tensor input = torch::arange(8, torch::kFloat).view({1, 4, 1, 2}).requires_grad_();
  at::Tensor output = module.forward({input}).toTensor();
  output.square().sum().backward();

  for (const at::Tensor &values : {output.flatten(), input.grad().flatten()}) {
    for (int64_t i = 0; i < values.numel(); i++) std::cout << values[i].item<float>() << " ";
    std::cout << "\n";
  }
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
