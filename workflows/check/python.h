#ifndef GRAFT_WORKFLOWS_CHECK_PYTHON_H_
#define GRAFT_WORKFLOWS_CHECK_PYTHON_H_

#include <string>

#include "graft/workflows/check/example.h"
#include "graft/workflows/check/instance.h"
#include "graft/workflows/check/report.h"

namespace graft::checking {

// A program for stock PyTorch that calls both sides on `example`, and prints a
// line for each that shows a difference of that kind.
std::string ToPython(const Instance& instance, const Example& example,
                     Counterexample::Kind kind);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_PYTHON_H_
