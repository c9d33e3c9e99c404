// One run of one case, and how a concern adds steps of its own:
//
//   absl::Status CheckLayers(Trial& trial, const Layers& step) {
//     ABSL_ASSIGN_OR_RETURN(Model * model, trial.model());
//     ABSL_ASSIGN_OR_RETURN(const Datum* golden, trial.Take("layers"));
//     return ExpectEqual("layers", golden->integer(), CountLayers(*model));
//   }
//   const bool kRegistered = RegisterStep(layers, Role::kCheck, CheckLayers);

#ifndef GRAFT_CONFORMANCE_TRIAL_H_
#define GRAFT_CONFORMANCE_TRIAL_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/conformance/corpus.h"
#include "graft/conformance/corpus.pb.h"
#include "graft/conformance/golden.pb.h"
#include "graft/conformance/mismatch.h"  // IWYU pragma: export
#include "graft/model/model.h"
#include "graft/runtime/agreement.h"

namespace graft::conformance {

class Trial {
 public:
  // Takes the steps of `variant`, and returns the first failure.
  static absl::Status Run(const Variant& variant, const Recording& recording);
  // The same, with the recording from the case's golden file.
  static absl::Status Run(const Variant& variant);

  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  const Variant& variant() const { return variant_; }
  const Step& step() const { return *step_; }

  // The model that the current step is `on`, or the one called `name`, and the
  // inputs that its builder returned. Copy those before a call.
  absl::StatusOr<Model*> model() { return model(step().on()); }
  absl::StatusOr<Model*> model(absl::string_view name);
  absl::StatusOr<Values> inputs() const { return inputs(step().on()); }
  absl::StatusOr<Values> inputs(absl::string_view name) const;
  void SetModel(absl::string_view name, Model model, Values inputs);

  // The next observation that the recorder made under `name`: as it is stored,
  // as LibTorch holds it, or, if it was bytes, as the path of a file.
  absl::StatusOr<const Datum*> Take(absl::string_view name);
  absl::StatusOr<c10::IValue> TakeValue(absl::string_view name);
  absl::StatusOr<std::string> TakeFile(absl::string_view name);

  // A path that nothing has used. The file goes when the trial ends.
  std::string NewPath();

  // Whatever a concern keeps from step to step: one T, made on first use.
  template <typename T>
  T& State() {
    std::shared_ptr<void>& state = states_[typeid(T)];
    if (state == nullptr) state = std::make_shared<T>();
    return *static_cast<T*>(state.get());
  }

 private:
  struct Loaded {
    Model model;
    Values inputs;
  };

  Trial(const Variant& variant, const Recording& recording);
  absl::Status TakeStep(const Step& step,
                        const std::function<absl::Status(Trial&)>& take);

  const Variant& variant_;
  const Step* step_ = nullptr;
  std::map<std::string, std::deque<const Datum*>, std::less<>> observations_;
  std::map<std::string, Loaded, std::less<>> models_;
  std::map<std::type_index, std::shared_ptr<void>> states_;
  std::vector<std::string> paths_;
};

// Whether a step has an expected outcome of its own.
enum class Role : uint8_t { kAction, kCheck };

// Makes `take` the meaning of the field of Step with that number. Returns true,
// to initialize a constant with.
bool RegisterStep(int field_number, Role role,
                  std::function<absl::Status(Trial&)> take);

// The same for an extension of Step.
template <typename Extension, typename Message>
bool RegisterStep(const Extension& extension, Role role,
                  absl::Status (*take)(Trial&, const Message&)) {
  return RegisterStep(
      extension.number(), role, [&extension, take](Trial& trial) {
        return take(trial, trial.step().GetExtension(extension));
      });
}

// Compares element by element, as the Call step does.
absl::Status ExpectClose(absl::string_view what, const Values& expected,
                         const Values& actual, const Tolerance& tolerance = {});
// The same, with one figure for both terms.
absl::Status ExpectClose(absl::string_view what, const Values& expected,
                         const Values& actual, double tolerance);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_TRIAL_H_
