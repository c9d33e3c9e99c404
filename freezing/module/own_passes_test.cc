// graft is measured against LibTorch's freezing and matching, and avoids their
// faults, so it must not call them.

#include <elf.h>
#include <link.h>

#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/testing.h"
#include "graft/model/io/mapped_file.h"

namespace graft {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

// Parts of mangled names in torch::jit.
constexpr const char* kForbidden[] = {
    "3jit6freezeE",      "freeze_module",    "optimize_for_inference", "Frozen",
    "FoldConvBatchNorm", "SubgraphRewriter", "findPatternMatches"};

template <typename T>
T ReadAt(absl::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
}

// The names in torch::jit that the ELF file at `path` imports or exports.
std::vector<std::string> JitSymbols(const std::string& path) {
  const absl::StatusOr<Bytes> file = MapFile(path);
  EXPECT_OK(file);
  if (!file.ok()) return {};
  const absl::string_view bytes = file->view();
  const auto header = ReadAt<Elf64_Ehdr>(bytes, 0);
  const auto section = [&](size_t index) {
    return ReadAt<Elf64_Shdr>(bytes,
                              header.e_shoff + index * header.e_shentsize);
  };
  std::vector<std::string> names;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    const char* strings = bytes.data() + section(table.sh_link).sh_offset;
    for (size_t at = 0; at < table.sh_size; at += table.sh_entsize) {
      const char* name =
          strings + ReadAt<Elf64_Sym>(bytes, table.sh_offset + at).st_name;
      if (absl::StartsWith(name, "_ZN5torch3jit")) names.emplace_back(name);
    }
  }
  return names;
}

std::string PathOfLibTorch() {
  std::string path;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        if (!absl::StrContains(library->dlpi_name, "libtorch_cpu")) return 0;
        *static_cast<std::string*>(found) = library->dlpi_name;
        return 1;
      },
      &path);
  return path;
}

TEST(OwnPassesTest, NeitherTheCommandNorTheLibrariesImportLibTorchs) {
  const std::vector<std::string> offered = JitSymbols(PathOfLibTorch());
  for (const char* program : {"tools/graft/graft", "/proc/self/exe"}) {
    const std::vector<std::string> imported = JitSymbols(program);
    EXPECT_THAT(imported, Contains(HasSubstr("insertConstant"))) << program;
    for (const char* forbidden : kForbidden) {
      EXPECT_THAT(offered, Contains(HasSubstr(forbidden)));
      EXPECT_THAT(imported, Not(Contains(HasSubstr(forbidden)))) << program;
    }
  }
}

}  // namespace
}  // namespace graft
