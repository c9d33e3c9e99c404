// Assertions on statuses, for graft's own tests.

#ifndef GRAFT_IR_TESTING_H_
#define GRAFT_IR_TESTING_H_

#include <utility>

#include "absl/status/status_matchers.h"  // IWYU pragma: export
#include "gmock/gmock.h"                  // IWYU pragma: export
#include "gtest/gtest.h"                  // IWYU pragma: export

#define ASSERT_OK(status) ASSERT_THAT(status, ::absl_testing::IsOk())
#define EXPECT_OK(status) EXPECT_THAT(status, ::absl_testing::IsOk())

#define ASSERT_OK_AND_ASSIGN(declaration, expression)                       \
  GRAFT_ASSERT_OK_AND_ASSIGN(GRAFT_JOIN(status_or_, __LINE__), declaration, \
                             expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define GRAFT_ASSERT_OK_AND_ASSIGN(status_or, declaration, expression) \
  auto status_or = (expression);                                       \
  ASSERT_TRUE(status_or.ok()) << status_or.status();                   \
  declaration = *std::move(status_or)
// NOLINTEND(bugprone-macro-parentheses)

#define GRAFT_JOIN(a, b) GRAFT_JOIN_EXPANDED(a, b)
#define GRAFT_JOIN_EXPANDED(a, b) a##b

#endif  // GRAFT_IR_TESTING_H_
