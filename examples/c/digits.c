// Quantizes the digits model, saves it, loads it again, and reads some images.
//
//   cc -std=c99 digits.c $(pkg-config --cflags --libs graft) -o digits
//   ./digits model.pt2 calibration/ test.safetensors int8.pt2

#include <stdio.h>
#include <stdlib.h>

#include "graft/bindings/c/graft.h"

enum { kImages = 10 };

static void check(GraftStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "digits: %s\n", graft_status_message(status));
  graft_status_free(status);
  exit(EXIT_FAILURE);
}

static void quantize(const char* from, const char* data, const char* to) {
  GraftModel *model, *optimized, *int8;
  GraftDataset* calibration;
  GraftReport* report;
  check(graft_model_load(from, &model));
  check(graft_optimize(model, NULL, &optimized, NULL));
  check(graft_dataset_open(optimized, data, &calibration));
  const GraftQuantizeOptions options = {.size = sizeof options,
                                        .calibration = calibration};
  check(graft_quantize(optimized, &options, &int8, &report));
  printf("SQNR: %.0f dB\n", graft_report_figure(report, "output_sqnr_db"));
  check(graft_model_save(int8, to));

  graft_report_free(report);
  graft_dataset_free(calibration);
  graft_model_free(int8);
  graft_model_free(optimized);
  graft_model_free(model);
}

static int read_digit(GraftSession* session, float* pixels) {
  int64_t shape[] = {1, 1, 8, 8};
  const DLTensor image = {.data = pixels,
                          .device = {kDLCPU, 0},
                          .ndim = 4,
                          .dtype = {kDLFloat, 32, 1},
                          .shape = shape};
  GraftTensors* outputs;
  check(graft_session_run(session, &image, 1, &outputs));
  const DLTensor* logits = &graft_tensors_data(outputs)[0];
  const float* scores = logits->data;
  int best = 0;
  for (int digit = 1; digit < logits->shape[1]; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  graft_tensors_free(outputs);
  return best;
}

int main(int argc, char** argv) {
  if (argc != 5) {
    fputs("usage: digits MODEL CALIBRATION IMAGES OUT\n", stderr);
    return EXIT_FAILURE;
  }
  quantize(argv[1], argv[2], argv[4]);

  GraftModel* model;
  GraftTensors* inputs;
  GraftEngine* engine;
  GraftSession* session;
  check(graft_model_load(argv[4], &model));
  check(graft_model_read_inputs(model, argv[3], &inputs));
  check(graft_engine_create(model, NULL, &engine));
  check(graft_session_create(engine, &session));

  const DLTensor* images = &graft_tensors_data(inputs)[0];
  printf("Digits:");
  for (int i = 0; i < kImages && i < images->shape[0]; ++i) {
    float* pixels = (float*)images->data + i * images->strides[0];
    printf(" %d", read_digit(session, pixels));
  }
  printf("\n");

  graft_session_free(session);
  graft_engine_free(engine);
  graft_tensors_free(inputs);
  graft_model_free(model);
  return EXIT_SUCCESS;
}
