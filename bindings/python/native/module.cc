#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <vector>

#include "graft/bindings/python/native/bindings.h"
#include "graft/tools/graft/program.h"

namespace graft::python {
namespace {

int RunCommand(std::vector<std::string> words) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const pybind11::gil_scoped_release unlocked;
  return cli::Main(std::ssize(words), argv.data());
}

}  // namespace

PYBIND11_MODULE(_native, native) {
  BindModels(native);
  BindEngines(native);
  BindTracedGraphs(native);
  BindLayers(native);
  BindModelJobs(native);
  BindQuantization(native);
  BindRules(native);
  BindPieces(native);
  native.def("run_command", RunCommand);
}

}  // namespace graft::python
