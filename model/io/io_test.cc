#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "absl/base/config.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/io/json.h"
#include "graft/model/io/testing.h"
#include "graft/model/io/zip_format.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

using ::absl_testing::IsOkAndHolds;
using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::StartsWith;

int CountFiles(const std::string& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

absl::StatusOr<ZipReader> Open(absl::string_view file) {
  return ZipReader::Open(Bytes::Copy(file).value());
}

TEST(MappedFileTest, WritesDoNotReachTheFile) {
  const std::string path = NewFile("abc");
  ASSERT_OK_AND_ASSIGN(const Bytes bytes, MapFile(path));
  bytes.data()[0] = 'x';
  EXPECT_THAT(ReadFile(path), IsOkAndHolds("abc"));
}

TEST(MappedFileTest, OutlivesTheReplacementOfItsFile) {
  const std::string path = NewFile(std::string(1 << 16, 'a'));
  ASSERT_OK_AND_ASSIGN(const Bytes bytes, MapFile(path));
  ASSERT_OK(WriteFileAtomically(path, "b"));
  bytes.Evict();
  EXPECT_EQ(bytes.view(), std::string(1 << 16, 'a'));
}

TEST(MappedFileTest, NamesWhatIsNotAFile) {
  const std::string folder = NewFolder();
  EXPECT_THAT(MapFile(folder), FailsWith(folder, "is a folder"));
  EXPECT_THAT(MapFile(folder + "/x"), FailsWith("/x: no such file"));
}

TEST(AtomicFileTest, LeavesNothingUnlessCommitted) {
  const std::string folder = NewFolder();
  const std::string path = Put(folder + "/out", "old");
  {
    ASSERT_OK_AND_ASSIGN(AtomicFile file, AtomicFile::Create(path));
    ASSERT_OK(file.Append("new"));
  }
  EXPECT_THAT(ReadFile(path), IsOkAndHolds("old"));
  EXPECT_EQ(CountFiles(folder), 1);
}

TEST(AtomicFileTest, KeepsLinksAndPermissions) {
  const std::string folder = NewFolder();
  const std::string target = Put(folder + "/target", "old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, private_file);
  fs::create_symlink("target", folder + "/link");
  ASSERT_OK(WriteFileAtomically(folder + "/link", "new"));
  EXPECT_TRUE(fs::is_symlink(folder + "/link"));
  EXPECT_THAT(ReadFile(target), IsOkAndHolds("new"));
  EXPECT_EQ(fs::status(target).permissions(), private_file);
}

TEST(AtomicFileTest, ExplainsAPathThatCannotBeWritten) {
  const std::string folder = NewFolder();
  EXPECT_THAT(WriteFileAtomically(folder, ""), FailsWith("it is a folder"));
  EXPECT_THAT(WriteFileAtomically(folder + "/a/b", ""),
              FailsWith("/a/b", "folder does not exist"));
}

TEST(AtomicFileDeathTest, AFailedWriteKeepsTheEarlierFile) {
  const std::string path = NewFile("old");
  const auto write_past_the_quota = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit = {.rlim_cur = 1000, .rlim_max = 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::_Exit(WriteFileAtomically(path, std::string(2000, 'x')).ok() ? 0 : 1);
  };
  EXPECT_EXIT(write_past_the_quota(), testing::ExitedWithCode(1), "");
  EXPECT_THAT(ReadFile(path), IsOkAndHolds("old"));
}

TEST(AtomicFileDeathTest, AKillKeepsTheEarlierFile) {
  const std::string path = NewFile("old");
  const auto die_while_writing = [&] {
    AtomicFile file = AtomicFile::Create(path).value();
    if (file.Append("new").ok()) std::raise(SIGKILL);
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(ReadFile(path), IsOkAndHolds("old"));
}

TEST(ZipTest, RecordsComeBackAlignedAndInPlace) {
  const Records records = {{"a", "1"}, {"data/é", "22"}, {"empty", ""}};
  const std::string path = NewFile(Zip(records));
  EXPECT_THAT(Unzip(path, "a"), IsSupersetOf(records));

  ASSERT_OK_AND_ASSIGN(const Bytes file, MapFile(path));
  ASSERT_OK_AND_ASSIGN(const ZipReader zip, ZipReader::Open(file));
  ASSERT_OK_AND_ASSIGN(const Bytes record, zip.Read("archive/data/é"));
  const size_t offset = record.data() - file.data();
  EXPECT_LT(offset, file.size());
  EXPECT_EQ(offset % Bytes::kAlignment, 0);
}

TEST(ZipTest, IgnoresFoldersAndLitter) {
  ASSERT_OK_AND_ASSIGN(
      const ZipReader zip,
      Open(Zip({{"a/", ""}, {"a\\b", ""}, {"a/._b", ""}, {".DS_Store", ""}})));
  EXPECT_THAT(zip.Names(), Contains("archive/a/b"));
  EXPECT_THAT(zip.Names(), Contains(StartsWith("archive/a")).Times(1));
  EXPECT_FALSE(zip.Has("archive/.DS_Store"));
}

TEST(ZipTest, TheFirstErrorOfTheSinkEndsTheWriting) {
  int calls = 0;
  {
    ZipWriter zip([&calls](absl::string_view) {
      ++calls;
      return absl::ResourceExhaustedError("the disk is full");
    });
    EXPECT_THAT(zip.Add("a", "1"), FailsWith("the disk is full"));
    EXPECT_THAT(zip.Finish(), FailsWith("the disk is full"));
  }
  EXPECT_EQ(calls, 1);
}

TEST(ZipTest, AnAbandonedFileGetsNoDirectory) {
  for (const bool fails : {false, true}) {
    std::string file;
    {
      ZipWriter zip([&file](absl::string_view bytes) {
        file += bytes;
        return absl::OkStatus();
      });
      ASSERT_OK(zip.Add("a", "1"));
      if (fails) EXPECT_FALSE(zip.Add(std::string(1 << 16, 'b'), "2").ok());
    }
    EXPECT_THAT(Open(file), FailsWith("truncated"));
  }
}

TEST(ZipTest, EveryTruncationIsReported) {
  const std::string file = Zip({{"a", "content"}});
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(Open(file.substr(0, size)), FailsWith("truncated")) << size;
  }
}

TEST(ZipTest, NoDamagedByteGivesWrongContent) {
  const std::string file = Zip({{"a", "content"}});
  for (size_t i = 0; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] = static_cast<char>(~damaged[i]);
    const absl::StatusOr<ZipReader> zip = Open(damaged);
    if (!zip.ok()) continue;
    if (const absl::StatusOr<Bytes> read = zip->Read("archive/a"); read.ok()) {
      EXPECT_EQ(read->view(), "content") << i;
    }
  }
}

TEST(ZipTest, RefusesToExpandBeyondTheLimit) {
  std::string file = Zip({{"a", "content"}});
  const size_t entry = file.find(zip::kCentralHeader);
  file[entry + 10] = zip::kDeflated;
  file[entry + 27] = 0x7f;  // The highest byte of the expanded size.
  EXPECT_THAT(Open(file), FailsWith("would expand", "without compression"));
}

TEST(JsonTest, QuotesBareInfinitiesOutsideStrings) {
  ASSERT_OK_AND_ASSIGN(const Json json,
                       ParseJson(R"([-Infinity, NaN, "a \" NaN", -1])"));
  EXPECT_EQ(DumpJson(json), R"(["-Infinity","NaN","a \" NaN",-1])");
}

TEST(JsonTest, IntegersAreExactOrRefused) {
  ASSERT_OK_AND_ASSIGN(
      const Json json,
      ParseJson("[9223372036854775807, 9223372036854775808, 1.5]"));
  EXPECT_EQ(Integer(json[0]), INT64_MAX);
  EXPECT_THROW(Integer(json[1]), std::invalid_argument);
  EXPECT_THROW(Integer(json[2]), std::invalid_argument);
}

TEST(JsonTest, RefusesDeepNestingAndBadSyntax) {
  EXPECT_THAT(ParseJson(std::string(kMaxJsonNesting + 1, '[')),
              FailsWith("nests deeper"));
  EXPECT_THAT(ParseJson("{\"a\n\xff"), FailsWith("damaged"));
}

#if !defined(ABSL_HAVE_ADDRESS_SANITIZER)  // It needs all the address space.
TEST(JsonDeathTest, RunningOutOfMemoryIsAnError) {
  const auto parse_under_a_cap = [] {
    std::string text = "[";
    for (int i = 0; i < 5'000'000; ++i) text += "{},";
    text += "0]";
    rlim_t pages_in_use = 0;
    std::ifstream("/proc/self/statm") >> pages_in_use;
    const rlim_t cap = pages_in_use * sysconf(_SC_PAGESIZE) + (256 << 20);
    const rlimit limit = {.rlim_cur = cap, .rlim_max = cap};
    setrlimit(RLIMIT_AS, &limit);
    std::_Exit(absl::IsResourceExhausted(ParseJson(text).status()));
  };
  EXPECT_EXIT(parse_under_a_cap(), testing::ExitedWithCode(1), "");
}
#endif

}  // namespace
}  // namespace graft
