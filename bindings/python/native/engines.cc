// The tuned engine and its sessions.

#include <pybind11/pybind11.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "graft/bindings/python/native/bindings.h"
#include "graft/bindings/python/native/served_model.h"
#include "graft/bindings/python/native/unlocked.h"
#include "graft/bindings/python/native/values.h"
#include "graft/ir/status.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/runtime/tuned/session.h"
#include "graft/workflows/timeline.h"

namespace graft::python {
namespace {

class ServedSession {
 public:
  ServedSession(std::shared_ptr<ServedModel> served, Session session)
      : served_(std::move(served)), session_(std::move(session)) {}

  const Model& model() const { return served_->model(); }
  const Graph& graph() const { return served_->graph(); }

  template <typename Use>
  auto With(Use use) {
    const std::scoped_lock lock(mutex_);
    return use(session_);
  }

  void Reset() {
    Unlocked([&] {
      return With([&](Session& session) {
        return served_->With([&](Engine&) { return session.Reset(); });
      });
    });
  }

  std::unique_ptr<ServedSession> Copy() {
    return std::make_unique<ServedSession>(
        served_, UnlockedValue([&] {
          return With([](Session& session) { return session.Copy(); });
        }));
  }

 private:
  std::shared_ptr<ServedModel> served_;
  Session session_;
  std::mutex mutex_;
};

// What `use` makes of the engine or session, and of a call's inputs.
template <typename Served, typename Use>
auto Call(Served& served, const py::tuple& args, const py::dict& kwargs,
          Use use) {
  // These outlive the call, since the last reference to a tensor takes the GIL.
  const Values positional = ToValues(args);
  const c10::impl::GenericDict keywords = ToKeywords(kwargs);
  return UnlockedValue([&] {
    absl::StatusOr<Values> inputs =
        BindCall(served.model(), served.graph(), positional, keywords);
    return served.With([&](auto& runner) -> decltype(use(runner, Values())) {
      ABSL_RETURN_IF_ERROR(inputs.status());
      return use(runner, *std::move(inputs));
    });
  });
}

template <typename Class>
void AddCalls(Class& type) {
  using Served = typename Class::type;
  type.def("run", [](Served& served, const py::tuple& args,
                     const py::dict& kwargs) {
    return ToPython(Call(served, args, kwargs, [](auto& runner, Values inputs) {
      return runner.Run(std::move(inputs));
    }));
  });
  type.def("plan", [](Served& served, const py::tuple& args,
                      const py::dict& kwargs, int runs) {
    return Call(served, args, kwargs, [&](auto& runner, const Values& inputs) {
      return runs == 0 ? runner.Describe(inputs) : runner.Profile(inputs, runs);
    });
  });
}

py::list Steps(const Plan& plan) {
  const auto texts = [](const std::vector<std::string>& names) {
    py::list list;
    for (const std::string& name : names) list.append(ToText(name));
    return list;
  };
  py::list steps;
  for (const PlanStep& step : plan.steps) {
    steps.append(py::dict(py::arg("kernel") = step.kernel,
                          py::arg("implementation") = step.implementation,
                          py::arg("operators") = texts(step.operators),
                          py::arg("layers") = texts(step.layers),
                          py::arg("int8") = step.int8,
                          py::arg("bfloat16") = step.bfloat16,
                          py::arg("reason") = ToText(step.reason),
                          py::arg("milliseconds") = step.milliseconds));
  }
  return steps;
}

}  // namespace

void BindEngines(py::module_& native) {
  py::class_<EngineOptions>(native, "EngineOptions", py::module_local())
      .def(py::init([](std::string method, bool bfloat16, bool onednn,
                       bool winograd, bool measure, size_t max_plans) {
        return EngineOptions{.method = std::move(method),
                             .onednn = onednn,
                             .winograd = winograd,
                             .measure = measure,
                             .max_plans = max_plans,
                             .precision = bfloat16 ? EnginePrecision::kBfloat16
                                                   : EnginePrecision::kFloat32};
      }));

  native.def("has_bfloat16",
             [] { return ProcessorSupports(EnginePrecision::kBfloat16); });

  py::class_<Plan>(native, "Plan", py::module_local())
      .def("steps", Steps)
      .def("trace",
           [](const Plan& plan) { return py::bytes(PlanToChromeTrace(plan)); })
      .def("libtorch_share", &Plan::ShareOnLibTorch)
      .def("text", [](const Plan& plan, bool timed) {
        return ToText(timed ? plan.ProfileToString() : plan.ToString());
      });

  py::class_<ServedModel, std::shared_ptr<ServedModel>> engine(
      native, "Engine", py::module_local());
  engine.def(py::init([](const Model& model, const EngineOptions& options) {
    return UnlockedValue([&]() -> absl::StatusOr<std::shared_ptr<ServedModel>> {
      ABSL_ASSIGN_OR_RETURN(Model own, model.Clone());
      return ServedModel::Create(std::move(own), options);
    });
  }));
  AddCalls(engine);

  py::class_<ServedSession> session(native, "Session", py::module_local());
  session
      .def(py::init([](const std::shared_ptr<ServedModel>& served) {
        return std::make_unique<ServedSession>(
            served,
            UnlockedValue([&] { return served->With(Session::Create); }));
      }))
      .def("reset", &ServedSession::Reset)
      .def("copy", &ServedSession::Copy);
  AddCalls(session);
}

}  // namespace graft::python
