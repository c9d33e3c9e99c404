// Files for tests.

#ifndef GRAFT_MODEL_IO_TESTING_H_
#define GRAFT_MODEL_IO_TESTING_H_

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/ir/testing.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/io/zip_writer.h"

namespace graft {

// A new, empty folder.
inline std::string NewFolder() {
  static int count = 0;
  std::string folder = absl::StrCat(testing::TempDir(), "folder", count++);
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  return folder;
}

// Returns `path`.
inline std::string Put(std::string path, absl::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

inline std::string NewFile(absl::string_view content) {
  return Put(NewFolder() + "/file", content);
}

using Records = std::map<std::string, std::string>;

// The records of a zip file, below the folder that holds `landmark`.
inline Records Unzip(const std::string& path, absl::string_view landmark) {
  ZipReader zip = ZipReader::Open(MapFile(path).value()).value();
  zip.Enter(zip.FolderOf(landmark).value());
  Records records;
  for (const std::string& name : zip.Names()) {
    records[name] = zip.Read(name).value().view();
  }
  return records;
}

inline std::string Zip(const Records& records) {
  std::string file;
  ZipWriter zip([&file](absl::string_view bytes) {
    file += bytes;
    return absl::OkStatus();
  });
  for (const auto& [name, content] : records)
    ABSL_CHECK_OK(zip.Add(name, content));
  ABSL_CHECK_OK(zip.Finish());
  return file;
}

MATCHER_P(ErrorWithAllOf, parts,
          "is an error on one line with " + absl::StrJoin(parts, " and ")) {
  absl::Status status;
  if constexpr (requires { arg.status(); }) {
    status = arg.status();
  } else {
    status = arg;
  }
  const auto has = [&](absl::string_view part) {
    return absl::StrContains(status.message(), part);
  };
  return !status.ok() && !has("\n") && std::ranges::all_of(parts, has);
}

// Matches a Status or StatusOr whose message is one line with each of `parts`.
template <typename... Parts>
auto FailsWith(const Parts&... parts) {
  return ErrorWithAllOf(std::vector<std::string>{std::string(parts)...});
}

}  // namespace graft

#endif  // GRAFT_MODEL_IO_TESTING_H_
