#include "graft/quantizer/learning/learn.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/quantizer/calibration_call.h"
#include "graft/quantizer/learning/soft_weight.h"
#include "graft/quantizer/learning/stepper.h"
#include "graft/quantizer/learning/stretches.h"

namespace graft::learning {
namespace {

// Each step learns from one call. A large model takes fewer, by the operations
// that it needs, so that no clock decides the result.
constexpr double kOperations = 8e12;
constexpr double kFewestSteps = 100;
constexpr double kMostSteps = 400;
// What an element of a weight or a result costs in each step, beside products.
constexpr double kOperationsOnElement = 100;

// So many calls wait between blocks, in about so many bytes.
constexpr double kMostCalls = 128;
constexpr double kMostBytes = 1 << 30;

// The integers slide for this share of the steps, ever more strongly pulled to
// whole numbers. Then scales and biases make up for what that leaves.
constexpr double kSlidingShare = 0.75;
constexpr double kLevelRate = 0.05;
constexpr double kFinalPull = 1;
// Of scales and biases, as a share of the weight's rounding error.
constexpr double kScaleRate = 0.02;

// Finds the mean square of each channel of some layers' results.
class Gauge : public Watcher {
 public:
  struct Reading {
    int64_t axis;
    at::Tensor squares = {};  // Summed over the calls.
    int64_t elements = 0;     // In the largest call.
  };

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    const auto known = readings.find(&node);
    if (known == readings.end()) return absl::OkStatus();
    Reading& reading = known->second;
    const at::Tensor& result = results[0].toTensor();
    reading.elements = std::max(reading.elements, result.numel());
    if (result.numel() == 0) return absl::OkStatus();
    const at::Tensor squares = result.to(at::kFloat)
                                   .square()
                                   .movedim(reading.axis, 0)
                                   .reshape({result.size(reading.axis), -1})
                                   .mean(1);
    reading.squares =
        reading.squares.defined() ? reading.squares.add(squares) : squares;
    return absl::OkStatus();
  }

  absl::flat_hash_map<const Node*, Reading> readings;
};

const Node& CallOf(const std::string& result, const Graph& graph) {
  return *graph.FindValue(result)->node();
}

// The calls of one model, all waiting at one node.
struct Calls {
  // `end` is not before where they wait.
  absl::Status RunUpTo(const Node* end, const Substitutes* substitutes) {
    for (Frame& frame : frames) {
      ABSL_RETURN_IF_ERROR(
          stepper.Run(position, end, frame, {.substitutes = substitutes}));
    }
    stepper.Forget();
    position = end;
    return absl::OkStatus();
  }

  Stepper stepper;
  std::vector<Frame> frames = {};
  const Node* position = stepper.graph().body().first();
};

// One block, with both models' calls waiting at its two ends.
class Lesson {
 public:
  Lesson(const Stretch& stretch, absl::Span<Pupil> pupils, Calls& student,
         const Calls& teacher)
      : stretch_(stretch), student_(student), teacher_(teacher) {
    for (const size_t index : stretch.layers) pupils_.push_back(pupils[index]);
  }

  // Parallel to the stretch's layers.
  const std::vector<Pupil>& pupils() const { return pupils_; }

  Substitutes SubstitutesOf(absl::Span<const Pupil> pupils) const {
    Substitutes substitutes;
    for (const Pupil& pupil : pupils) {
      Substitute(pupil, pupil.weight.ToFloat(), pupil.bias, substitutes);
    }
    return substitutes;
  }

  absl::Status Learn(int steps, absl::FunctionRef<void(int)> progress) {
    for (const Pupil& pupil : pupils_) {
      gauge_.readings[&BaseOf(pupil)] = {pupil.channel_axis};
    }
    ABSL_ASSIGN_OR_RETURN(first_error_, MeanError(pupils_, &gauge_));
    if (!(first_error_ > 0 && std::isfinite(first_error_))) {
      return absl::OkStatus();
    }
    // If other integers do no good, other scales alone still may.
    for (const bool slides : {true, false}) {
      absl::StatusOr<std::vector<Pupil>> learned = CatchExceptions([&] {
        return slides ? Descend(steps, kSlidingShare, progress)
                      : Descend(steps / 2, 0, [](int) {});
      });
      // Some operator has no derivative, or overwrites what one needs.
      if (!learned.ok()) break;
      ABSL_ASSIGN_OR_RETURN(const double error, MeanError(*learned, nullptr));
      if (!(error < first_error_)) continue;
      pupils_ = *std::move(learned);
      break;
    }
    return absl::OkStatus();
  }

 private:
  struct Learner {
    at::Tensor Bias(const Pupil& pupil) const {
      return shifts ? pupil.bias.addcmul(sizes, shifts->value()) : pupil.bias;
    }

    SoftWeight weight;
    std::optional<Parameter> shifts = {};  // As shares of `sizes`.
    at::Tensor sizes = {};
  };

  const Node& BaseOf(const Pupil& pupil) const {
    return CallOf(pupil.result, student_.stepper.graph());
  }

  void Substitute(const Pupil& pupil, at::Tensor weight, at::Tensor bias,
                  Substitutes& substitutes) const {
    const Node& base = BaseOf(pupil);
    substitutes[{&base, base.arg(pupil.weight_argument).value()}] =
        std::move(weight);
    if (!pupil.bias_argument) return;
    substitutes[{&base, base.arg(*pupil.bias_argument).value()}] =
        std::move(bias);
  }

  // The sum of the squared errors of one call; undefined if nothing compares.
  absl::StatusOr<at::Tensor> Error(size_t call,
                                   const Stepper::Options& options) {
    Frame frame = student_.stepper.Fork(student_.frames[call]);
    ABSL_RETURN_IF_ERROR(
        student_.stepper.Run(stretch_.first, stretch_.end, frame, options));
    const Frame& answers = teacher_.frames[call];
    at::Tensor sum;
    for (const Value* result : stretch_.results) {
      const auto answer =
          answers.find(teacher_.stepper.graph().FindValue(result->name()));
      if (answer == answers.end() || !quantizer::IsDenseFloat(answer->second) ||
          !quantizer::IsDenseFloat(frame[result])) {
        continue;
      }
      const at::Tensor& actual = frame[result].toTensor();
      const at::Tensor& expected = answer->second.toTensor();
      if (actual.sizes() != expected.sizes()) continue;
      const at::Tensor error = at::mse_loss(
          actual.to(at::kFloat), expected.to(at::kFloat), at::Reduction::Sum);
      sum = sum.defined() ? sum.add(error) : error;
    }
    return sum;
  }

  absl::StatusOr<double> MeanError(absl::Span<const Pupil> pupils,
                                   Watcher* watcher) {
    const Substitutes substitutes = SubstitutesOf(pupils);
    double sum = 0;
    for (size_t call = 0; call < student_.frames.size(); ++call) {
      ABSL_ASSIGN_OR_RETURN(
          const at::Tensor error,
          Error(call, {.substitutes = &substitutes, .watcher = watcher}));
      if (error.defined()) sum += error.item<double>();
    }
    return sum / static_cast<double>(student_.frames.size());
  }

  Learner LearnerFor(const Pupil& pupil) const {
    Learner learner = {SoftWeight(pupil.weight, pupil.exact())};
    const at::Tensor& squares = gauge_.readings.at(&BaseOf(pupil)).squares;
    if (pupil.bias_argument && squares.defined() &&
        squares.sizes() == pupil.bias.sizes()) {
      learner.sizes =
          squares.div(static_cast<double>(student_.frames.size())).sqrt();
      learner.shifts.emplace(at::zeros_like(learner.sizes));
    }
    return learner;
  }

  absl::StatusOr<std::vector<Pupil>> Descend(
      int steps, double sliding_share, absl::FunctionRef<void(int)> progress) {
    const at::AutoGradMode gradients(true);
    std::vector<Learner> learners;
    for (const Pupil& pupil : pupils_) learners.push_back(LearnerFor(pupil));
    for (int step = 0; step < steps; ++step) {
      const double time = static_cast<double>(step) / steps;
      Substitutes substitutes;
      for (size_t i = 0; i < learners.size(); ++i) {
        if (time >= sliding_share) learners[i].weight.Harden();
        Substitute(pupils_[i], learners[i].weight.ToFloat(),
                   learners[i].Bias(pupils_[i]), substitutes);
      }
      ABSL_ASSIGN_OR_RETURN(
          const at::Tensor error,
          Error(step % student_.frames.size(),
                {.substitutes = &substitutes, .gradients = true}));
      if (!error.defined()) continue;
      error.div(first_error_).backward();
      const double decay = (1 + std::cos(std::numbers::pi * time)) / 2;
      for (Learner& learner : learners) {
        if (time < sliding_share) {
          learner.weight.StepLevels(
              kLevelRate, kFinalPull * std::pow(time / sliding_share, 2));
        }
        const double rate =
            kScaleRate * learner.weight.relative_error() * decay;
        learner.weight.StepScales(rate);
        if (learner.shifts) learner.shifts->Step(rate);
      }
      progress(step + 1);
    }
    std::vector<Pupil> learned = pupils_;
    for (size_t i = 0; i < learners.size(); ++i) {
      learned[i].weight = learners[i].weight.Encoded();
      if (!learners[i].shifts) continue;
      learned[i].bias = learners[i].Bias(pupils_[i]).detach();
    }
    return learned;
  }

  const Stretch& stretch_;
  Calls& student_;
  const Calls& teacher_;
  std::vector<Pupil> pupils_;
  Gauge gauge_;
  double first_error_ = 0;
};

struct Plan {
  size_t calls;
  int steps;
};

// From the sizes of the layers' results in the first call.
absl::StatusOr<Plan> MakePlan(const Model& original, const Dataset& data,
                              absl::Span<const Pupil> pupils) {
  ABSL_ASSIGN_OR_RETURN(const Model model, original.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  Gauge gauge;
  for (const Pupil& pupil : pupils) {
    gauge.readings[&CallOf(pupil.result, model.graph())] = {pupil.channel_axis};
  }
  ABSL_ASSIGN_OR_RETURN(Values inputs, data.Read(0));
  ABSL_RETURN_IF_ERROR(interpreter.Run(std::move(inputs), &gauge).status());
  double operations = 1;
  double largest = 1;
  for (const Pupil& pupil : pupils) {
    const Gauge::Reading& reading =
        gauge.readings.at(&CallOf(pupil.result, model.graph()));
    if (!reading.squares.defined()) continue;
    const auto results = static_cast<double>(reading.elements);
    const auto weights =
        static_cast<double>(c10::multiply_integers(pupil.weight.sizes()));
    const double rows = results / static_cast<double>(reading.squares.numel());
    // A multiplication and an addition, once forwards and twice backwards.
    operations +=
        (6 * rows * weights) + (kOperationsOnElement * (results + weights));
    largest = std::max(largest, results);
  }
  // Each model holds a few such tensors.
  const double bytes = 4 * largest * sizeof(float);
  return Plan{.calls = static_cast<size_t>(
                  std::clamp(kMostBytes / bytes, 1.0, kMostCalls)),
              .steps = static_cast<int>(std::clamp(kOperations / operations,
                                                   kFewestSteps, kMostSteps))};
}

// Where the original has computed all of the stretch's results that it knows.
const Node* EndOf(const Stretch& stretch, const Calls& teacher) {
  const Node* end = teacher.position;
  for (const Value* result : stretch.results) {
    const Value* twin = teacher.stepper.graph().FindValue(result->name());
    if (twin != nullptr && !twin->node()->IsBefore(*end)) {
      end = twin->node()->next();
    }
  }
  return end;
}

}  // namespace

absl::Status LearnRounding(const Model& original, const Model& quantized,
                           const Dataset& data, absl::Span<Pupil> pupils,
                           absl::FunctionRef<void(size_t, size_t)> progress) {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(original, data, pupils));
  ABSL_ASSIGN_OR_RETURN(const Model first, original.Clone());
  ABSL_ASSIGN_OR_RETURN(const Model second, quantized.Clone());
  ABSL_ASSIGN_OR_RETURN(Stepper teaches, Stepper::Create(first));
  ABSL_ASSIGN_OR_RETURN(Stepper learns, Stepper::Create(second));
  Calls teacher = {std::move(teaches)};
  Calls student = {std::move(learns)};
  for (const size_t call : quantizer::SampleCalls(original, data, plan.calls)) {
    for (Calls* calls : {&teacher, &student}) {
      ABSL_ASSIGN_OR_RETURN(Values inputs, data.Read(call));
      ABSL_ASSIGN_OR_RETURN(calls->frames.emplace_back(),
                            calls->stepper.Start(std::move(inputs)));
    }
  }
  std::vector<GroupEnds> ends;
  for (const Pupil& pupil : pupils) {
    ends.push_back({&CallOf(pupil.result, second.graph()),
                    &CallOf(pupil.group_result, second.graph())});
  }
  const std::vector<Stretch> stretches = FindStretches(student.stepper, ends);
  Substitutes learned;  // Of the block before.
  size_t done = 0;
  for (const Stretch& stretch : stretches) {
    ABSL_RETURN_IF_ERROR(student.RunUpTo(stretch.first, &learned));
    ABSL_RETURN_IF_ERROR(teacher.RunUpTo(EndOf(stretch, teacher), nullptr));
    Lesson lesson(stretch, pupils, student, teacher);
    ABSL_RETURN_IF_ERROR(lesson.Learn(plan.steps, [&](int step) {
      progress(done + step, stretches.size() * plan.steps);
    }));
    done += plan.steps;
    learned = lesson.SubstitutesOf(lesson.pupils());
    for (size_t i = 0; i < stretch.layers.size(); ++i) {
      pupils[stretch.layers[i]] = lesson.pupils()[i];
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::learning
