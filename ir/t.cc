#include <ATen/ops/ones.h>
#include "graft/ir/testing.h"
#include "graft/ir/status.h"
TEST(A,B){ EXPECT_EQ(at::ones({2}).sum().item<float>(),2); EXPECT_OK(graft::InContext("a",absl::OkStatus())); }
