// Makes a GoogleTest of every variant of the concern whose runfiles it is in.

#include <filesystem>
#include <functional>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "graft/conformance/corpus.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "gtest/gtest.h"

namespace graft::conformance {
namespace {

class StatusTest : public testing::Test {
 public:
  explicit StatusTest(std::function<absl::Status()> check)
      : check_(std::move(check)) {}

  void TestBody() override {
    const absl::Status status = check_();
    if (!status.ok()) FAIL() << status;
  }

 private:
  std::function<absl::Status()> check_;
};

void Register(const std::string& suite, const std::string& name,
              const std::string& file,
              const std::function<absl::Status()>& check) {
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr,
                        file.c_str(), 1,
                        [check] { return new StatusTest(check); });
}

absl::Status RegisterConcern(const std::string& concern) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Variant> variants,
                        ReadCases(concern));
  ABSL_ASSIGN_OR_RETURN(const Ledger ledger, ReadLedger(concern));
  for (const Variant& variant : variants) {
    // A prefix lets the results count the known failures apart from the passes.
    Register((variant.known_failure ? "known_failure/" : "") + variant.suite,
             variant.name(), concern + "/cases/" + variant.suite + ".textproto",
             [variant] { return Judge(variant, Trial::Run(variant)); });
  }
  Register("ledger", "agrees_with_the_cases", concern + "/ledger.textproto",
           [ledger, variants] { return CheckLedger(ledger, variants); });
  return absl::OkStatus();
}

absl::Status RegisterCorpus() {
  std::error_code no_folder;
  for (const auto& entry :
       std::filesystem::directory_iterator("conformance", no_folder)) {
    if (exists(entry.path() / "cases")) return RegisterConcern(entry.path());
  }
  return absl::NotFoundError("no cases: run this test with `bazel test`");
}

}  // namespace
}  // namespace graft::conformance

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const absl::Status status = graft::conformance::RegisterCorpus();
  if (!status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }
  return RUN_ALL_TESTS();
}
