// The numbers of PKWARE's APPNOTE that the zip reader needs.

#ifndef GRAFT_MODEL_IO_ZIP_FORMAT_H_
#define GRAFT_MODEL_IO_ZIP_FORMAT_H_

#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace graft::zip {

inline constexpr absl::string_view kLocalHeader = "PK\3\4";
inline constexpr absl::string_view kCentralHeader = "PK\1\2";
inline constexpr absl::string_view kEnd = "PK\5\6";
inline constexpr absl::string_view kEnd64 = "PK\6\6";
inline constexpr absl::string_view kEnd64Locator = "PK\6\7";

inline constexpr size_t kLocalHeaderSize = 30;
inline constexpr size_t kCentralHeaderSize = 46;
inline constexpr size_t kEndSize = 22;
inline constexpr size_t kEnd64Size = 56;
inline constexpr size_t kEnd64LocatorSize = 20;
inline constexpr size_t kExtraHeaderSize = 4;

inline constexpr uint16_t kStored = 0;
inline constexpr uint16_t kDeflated = 8;

// A 32-bit field with this value has its real one in the Zip64 extra field.
inline constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;
inline constexpr uint16_t kZip64Extra = 1;

}  // namespace graft::zip

#endif  // GRAFT_MODEL_IO_ZIP_FORMAT_H_
