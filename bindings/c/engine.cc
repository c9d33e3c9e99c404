#include "graft/runtime/tuned/engine.h"

#include <ATen/Parallel.h>

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/bindings/c/boundary.h"
#include "graft/bindings/c/graft.h"
#include "graft/bindings/c/model.h"
#include "graft/bindings/c/tensors.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/session.h"

using graft::Values;
using graft::c::Call;
using graft::c::Create;
using graft::c::RunBorrowing;

struct GraftEngine {
  std::shared_ptr<const graft::Model> model;
  graft::Engine engine;
};

struct GraftSession {
  std::shared_ptr<const graft::Model> model;
  graft::Session session;
};

namespace {

// OpenMP ends the process if it cannot start a thread.
constexpr int kMaxThreads = 1024;

// The handle of an engine or a session, which needs `model` to outlive it.
template <typename Handle, typename Runner>
absl::StatusOr<std::unique_ptr<Handle>> Holding(
    std::shared_ptr<const graft::Model> model, absl::StatusOr<Runner> runner) {
  ABSL_RETURN_IF_ERROR(runner.status());
  return std::make_unique<Handle>(std::move(model), *std::move(runner));
}

absl::StatusOr<graft::Engine> CreateEngine(const graft::Model& model,
                                           const GraftEngineOptions* options) {
  ABSL_ASSIGN_OR_RETURN(const auto given, graft::c::ReadOptions(options));
  graft::EngineOptions settings = {.method = graft::c::OrEmpty(given.method)};
  if (given.max_plans > 0) settings.max_plans = given.max_plans;
  if (given.bfloat16) settings.precision = graft::EnginePrecision::kBfloat16;
  return graft::Engine::Create(model, std::move(settings));
}

}  // namespace

GraftStatus* graft_set_threads(int threads) {
  return Call({}, [&] {
    if (threads < 1 || threads > kMaxThreads) {
      return absl::InvalidArgumentError(
          absl::StrCat("`threads` must be from 1 to ", kMaxThreads));
    }
    at::set_num_threads(threads);
    return absl::OkStatus();
  });
}

GraftStatus* graft_engine_create(const GraftModel* model,
                                 const GraftEngineOptions* options,
                                 GraftEngine** engine) {
  return Create({{model, "model"}}, engine, [&] {
    return Holding<GraftEngine>(model->model,
                                CreateEngine(*model->model, options));
  });
}

GraftStatus* graft_engine_run(const GraftEngine* engine, const DLTensor* inputs,
                              size_t count, GraftTensors** outputs) {
  return Create({{engine, "engine"}}, outputs, [&] {
    return RunBorrowing(inputs, count, [&](Values values) {
      return engine->engine.Run(std::move(values));
    });
  });
}

void graft_engine_free(GraftEngine* engine) { delete engine; }

GraftStatus* graft_session_create(const GraftEngine* engine,
                                  GraftSession** session) {
  return Create({{engine, "engine"}}, session, [&] {
    return Holding<GraftSession>(engine->model,
                                 graft::Session::Create(engine->engine));
  });
}

GraftStatus* graft_session_run(GraftSession* session, const DLTensor* inputs,
                               size_t count, GraftTensors** outputs) {
  return Create({{session, "session"}}, outputs, [&] {
    return RunBorrowing(inputs, count, [&](Values values) {
      return session->session.Run(std::move(values));
    });
  });
}

GraftStatus* graft_session_reset(GraftSession* session) {
  return Call({{session, "session"}}, [&] { return session->session.Reset(); });
}

GraftStatus* graft_session_copy(const GraftSession* session,
                                GraftSession** copy) {
  return Create({{session, "session"}}, copy, [&] {
    return Holding<GraftSession>(session->model, session->session.Copy());
  });
}

void graft_session_free(GraftSession* session) { delete session; }
