// graft's C API: load, optimize, quantize, save and run a model. It is C99, and
// docs/c.md is its guide.
//
// A function that can fail returns null, or a status that the caller must free.
// On failure it sets its results to null. No exception leaves a function.
//
// Each handle has a function that frees it, and that accepts null. Handles may
// be freed in any order: an engine keeps its model alive, for instance. Threads
// may share a handle unless its comment says otherwise.
//
// A struct of options starts with its size, so that it can grow. Set that, and
// zero the rest for the defaults, or pass null in place of the struct:
//
//   GraftQuantizeOptions options = {.size = sizeof options, .weights = "int4"};

#ifndef GRAFT_BINDINGS_C_GRAFT_H_
#define GRAFT_BINDINGS_C_GRAFT_H_

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming)

// The kind of a failure. The numbers below 100 are gRPC's and Abseil's.
typedef enum GraftCode {
  GRAFT_OK = 0,
  GRAFT_CANCELLED = 1,  // By a progress function.
  GRAFT_INVALID_ARGUMENT = 3,
  GRAFT_NOT_FOUND = 5,
  GRAFT_PERMISSION_DENIED = 7,
  GRAFT_RESOURCE_EXHAUSTED = 8,  // Memory, disk space, or a limit of graft's.
  GRAFT_FAILED_PRECONDITION = 9,
  GRAFT_UNIMPLEMENTED = 12,
  GRAFT_INTERNAL = 13,   // Any failure that has no code here.
  GRAFT_DATA_LOSS = 15,  // A damaged file.
  // The job was done, but its result is too far from the original.
  GRAFT_CHECK_FAILED = 100
} GraftCode;

// A failure.
typedef struct GraftStatus GraftStatus;
// A model. No function changes it, except graft_engine_run(), which writes the
// buffers that the model's own code writes.
typedef struct GraftModel GraftModel;
// Tensors that graft owns. They are on the CPU, and dense in row-major order.
typedef struct GraftTensors GraftTensors;
// The inputs of many calls.
typedef struct GraftDataset GraftDataset;
// What a job measured, and its warnings.
typedef struct GraftReport GraftReport;
// A model that is ready to run on tuned kernels.
typedef struct GraftEngine GraftEngine;
// One caller's series of calls, with its own copy of the state that the model
// writes. One thread at a time may use it.
typedef struct GraftSession GraftSession;

// The release, such as "0.1.0".
const char* graft_version(void);

// How many threads each call uses. It is LibTorch's setting, so it holds for
// the whole process. By default there is one for each core.
GraftStatus* graft_set_threads(int threads);

// GRAFT_OK for null.
GraftCode graft_status_code(const GraftStatus* status);
// The cause and, where there is one, the remedy. It lives as long as `status`.
const char* graft_status_message(const GraftStatus* status);
// Frees a status.
void graft_status_free(GraftStatus* status);

// Opens a torch.export archive or a TorchScript file.
GraftStatus* graft_model_load(const char* path, GraftModel** model);
// Saves a model in its own format. The file appears whole or not at all.
GraftStatus* graft_model_save(const GraftModel* model, const char* path);
// How many inputs a call takes, with an archive's nested ones flattened.
size_t graft_model_input_count(const GraftModel* model);
// The name of an input, or null past the last. It lives as long as `model`.
const char* graft_model_input_name(const GraftModel* model, size_t index);
// The same for its type, such as "f32[s0,1,8,8]".
const char* graft_model_input_type(const GraftModel* model, size_t index);
// One call's inputs, from a .safetensors, .npz, .npy or torch.save file.
GraftStatus* graft_model_read_inputs(const GraftModel* model, const char* path,
                                     GraftTensors** inputs);
// Frees a model.
void graft_model_free(GraftModel* model);

// How many tensors there are.
size_t graft_tensors_count(const GraftTensors* tensors);
// The array of them, which lives as long as `tensors`. A number is a tensor of
// rank 0, and Python's None is a DLTensor that is all zeros.
const DLTensor* graft_tensors_data(const GraftTensors* tensors);
// Shares one tensor with a library that takes DLPack, without a copy. It lives
// until its deleter is called, however soon `tensors` is freed.
GraftStatus* graft_tensors_share(const GraftTensors* tensors, size_t index,
                                 DLManagedTensorVersioned** tensor);
// Frees tensors.
void graft_tensors_free(GraftTensors* tensors);

// A tensor file or a folder of them, with one call's inputs in each file. They
// are read one at a time, as a job needs them.
GraftStatus* graft_dataset_open(const GraftModel* model, const char* path,
                                GraftDataset** dataset);
// An empty dataset for `model`, to fill with graft_dataset_add().
GraftStatus* graft_dataset_create(const GraftModel* model,
                                  GraftDataset** dataset);
// Adds a copy of one call's inputs. `labels` may be null: only the metric
// "accuracy" reads them. No other thread may use `dataset` meanwhile.
GraftStatus* graft_dataset_add(GraftDataset* dataset, const DLTensor* inputs,
                               size_t count, const DLTensor* labels);
// Frees a dataset.
void graft_dataset_free(GraftDataset* dataset);

// Told, now and then, that `done` of the `total` steps of a stage are over. It
// returns false to cancel the job.
typedef bool (*GraftProgress)(void* context, const char* stage, size_t done,
                              size_t total);

// The options of graft_optimize().
typedef struct GraftOptimizeOptions {
  size_t size;  // sizeof(GraftOptimizeOptions).
  // One call's inputs to check the result on. By default, the archive's own.
  const DLTensor* inputs;
  size_t input_count;      // How many `inputs` there are.
  bool exact;              // Leaves out the folds that change rounding.
  bool no_verify;          // Does not check the result.
  GraftProgress progress;  // May be null.
  void* context;           // For `progress`.
} GraftOptimizeOptions;

// What `graft optimize` does: switches a copy of `model` to eval mode, freezes
// it, folds it, and checks it against the original. `report` may be null.
GraftStatus* graft_optimize(const GraftModel* model,
                            const GraftOptimizeOptions* options,
                            GraftModel** optimized, GraftReport** report);

// The options of graft_quantize(). Each is the flag of `graft quantize` that
// has its name, and takes the same words.
typedef struct GraftQuantizeOptions {
  size_t size;  // sizeof(GraftQuantizeOptions).
  // Typical inputs. `dynamic`, `float16` and `weights` need none.
  const GraftDataset* calibration;
  const GraftDataset* validation;  // Inputs to measure the result on.
  const char* weights;             // "int8" or "int4", for grouped weights.
  int group_size;                  // How many of those share a scale.
  bool dynamic;                    // Finds the inputs' ranges on each call.
  bool float16;                    // Only stores the weights in float16.
  bool no_verify;                  // Returns the model however inaccurate.
  const char* effort;              // "fast" or "best".
  const char* target;              // "avx2" or "vnni".
  const char* const* keep_float;   // Layers or modules to leave in float.
  size_t keep_float_count;         // How many of those there are.
  const char* recipe;  // The path of a recipe, which has every other setting.
  // "sqnr", "top1", "accuracy", "cosine" or "kl". The result is then the
  // cheapest model that meets `budget`.
  const char* metric;
  double budget;           // In the terms of `metric`.
  GraftProgress progress;  // May be null.
  void* context;           // For `progress`.
} GraftQuantizeOptions;

// What `graft quantize` does: optimizes a copy of `model`, calibrates it,
// converts it, and measures the result. `report` may be null.
GraftStatus* graft_quantize(const GraftModel* model,
                            const GraftQuantizeOptions* options,
                            GraftModel** quantized, GraftReport** report);

// A figure by its name in the command's JSON, or NaN if it was not measured.
// graft_optimize() measures "max_abs_error". graft_quantize() measures
// "output_sqnr_db", "top1_agreement" and, for a budget, "reached".
double graft_report_figure(const GraftReport* report, const char* name);
// A warning, or null past the last. It lives as long as `report`. A job that is
// not asked for a report prints its warnings on standard error.
const char* graft_report_warning(const GraftReport* report, size_t index);
// Frees a report.
void graft_report_free(GraftReport* report);

// The options of graft_engine_create().
typedef struct GraftEngineOptions {
  size_t size;         // sizeof(GraftEngineOptions).
  const char* method;  // Of a TorchScript model; by default, the main one.
  size_t max_plans;    // How many input shapes keep their plan.
  bool bfloat16;       // Allows bfloat16 products, with float32 sums.
} GraftEngineOptions;

// Fails if the model calls an operator that nothing implements.
GraftStatus* graft_engine_create(const GraftModel* model,
                                 const GraftEngineOptions* options,
                                 GraftEngine** engine);
// One call. `inputs` are on the CPU, in the model's order, and may have any
// strides that are not negative. A tensor of one element serves for a number.
// graft reads them in place, writes them only if the model's code does, and
// does not use them after it returns. Nested outputs are flattened.
//
// Threads may call at once if the model writes no state. If it does, give each
// a session.
GraftStatus* graft_engine_run(const GraftEngine* engine, const DLTensor* inputs,
                              size_t count, GraftTensors** outputs);
// Frees an engine.
void graft_engine_free(GraftEngine* engine);

// A session that starts from the state that the model has now.
GraftStatus* graft_session_create(const GraftEngine* engine,
                                  GraftSession** session);
// As graft_engine_run(), on the session's state. A call that the model fails
// leaves that as it was.
GraftStatus* graft_session_run(GraftSession* session, const DLTensor* inputs,
                               size_t count, GraftTensors** outputs);
// Starts over from the state that the model has now.
GraftStatus* graft_session_reset(GraftSession* session);
// A session that goes on from this one's state, apart from it.
GraftStatus* graft_session_copy(const GraftSession* session,
                                GraftSession** copy);
// Frees a session.
void graft_session_free(GraftSession* session);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif  // GRAFT_BINDINGS_C_GRAFT_H_
