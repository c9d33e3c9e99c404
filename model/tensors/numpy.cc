// The format: a magic string, a version, the header's length, a header such as
//   {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
// and the elements.

#include "graft/model/tensors/numpy.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/tensors/element_types.h"
#include "graft/model/tensors/raw_tensor.h"

namespace graft {
namespace {

struct Header {
  c10::ScalarType dtype = c10::kFloat;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> sizes;
};

absl::Status Damaged() {
  return absl::DataLossError(
      "its .npy header is truncated or damaged; copy or save it again");
}

// What lies between `before` and the next `after` in `text`.
absl::StatusOr<absl::string_view> Between(absl::string_view text,
                                          absl::string_view before,
                                          absl::string_view after) {
  const size_t start = text.find(before);
  if (start == absl::string_view::npos) return Damaged();
  text.remove_prefix(start + before.size());
  const size_t end = text.find(after);
  if (end == absl::string_view::npos) return Damaged();
  return text.substr(0, end);
}

absl::Status NotNumbers(absl::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("it holds ", what,
                   ", which no tensor can; save an array of numbers: "
                   "np.save('x.npy', np.asarray(x, dtype=np.float32))"));
}

absl::StatusOr<Header> ParseHeader(absl::string_view spaced) {
  const std::string text =
      absl::StrReplaceAll(spaced, {{" ", ""}, {"\"", "'"}});
  if (absl::StrContains(text, "'descr':[")) return NotNumbers("records");
  ABSL_ASSIGN_OR_RETURN(const absl::string_view descr,
                        Between(text, "'descr':'", "'"));
  const size_t code = std::min(descr.find_first_not_of("<>|="), descr.size());
  const ElementType* type =
      FindElementType(&ElementType::numpy, descr.substr(code));
  if (type == nullptr) {
    return NotNumbers(descr == "|O" ? "Python objects"
                                    : "elements of dtype " + Quoted(descr));
  }
  Header header = {
      .dtype = type->scalar_type,
      .big_endian = descr.front() == '>',
      .fortran_order = absl::StrContains(text, "'fortran_order':True")};
  if (!header.fortran_order &&
      !absl::StrContains(text, "'fortran_order':False")) {
    return Damaged();
  }
  ABSL_ASSIGN_OR_RETURN(const absl::string_view shape,
                        Between(text, "'shape':(", ")"));
  for (const absl::string_view size :
       absl::StrSplit(shape, ',', absl::SkipEmpty())) {
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"),
                          &header.sizes.emplace_back())) {
      return Damaged();
    }
  }
  return header;
}

void SwapByteOrder(const at::Tensor& tensor) {
  const size_t width = tensor.itemsize() / (tensor.is_complex() ? 2 : 1);
  char* const data = static_cast<char*>(tensor.data_ptr());
  for (size_t i = 0; i < tensor.nbytes(); i += width) {
    std::reverse(data + i, data + i + width);
  }
}

}  // namespace

absl::StatusOr<at::Tensor> ReadNpy(const Bytes& file) {
  const absl::string_view bytes = file.view();
  if (bytes.size() < 12 || !absl::StartsWith(bytes, "\x93NUMPY")) {
    return Damaged();
  }
  const bool version_1 = bytes[6] == 1;
  const size_t start = version_1 ? 10 : 12;
  const size_t length = version_1 ? LoadLittleEndian<uint16_t>(bytes, 8)
                                  : LoadLittleEndian<uint32_t>(bytes, 8);
  if (length > bytes.size() - start) return Damaged();
  ABSL_ASSIGN_OR_RETURN(Header header,
                        ParseHeader(bytes.substr(start, length)));

  // A copy, since np.save rewrites files in place.
  ABSL_ASSIGN_OR_RETURN(Bytes data, Bytes::Copy(bytes.substr(start + length)));
  if (header.fortran_order) std::ranges::reverse(header.sizes);
  ABSL_ASSIGN_OR_RETURN(
      at::Tensor tensor,
      DenseTensor(std::move(data), header.dtype, header.sizes));
  if (header.big_endian) SwapByteOrder(tensor);
  if (!header.fortran_order) return tensor;
  std::vector<int64_t> reversed(header.sizes.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return tensor.permute(reversed).clone(c10::MemoryFormat::Contiguous);
}

absl::StatusOr<TensorsByName> ReadNpz(const ZipReader& zip) {
  TensorsByName tensors;
  for (const std::string& record : zip.Names()) {
    absl::string_view name = record;
    if (!absl::ConsumeSuffix(&name, ".npy")) continue;
    ABSL_ASSIGN_OR_RETURN(const Bytes content, zip.Read(record));
    absl::StatusOr<at::Tensor> tensor = ReadNpy(content);
    ABSL_RETURN_IF_ERROR(InContext("array " + Quoted(name), tensor.status()));
    const absl::string_view position = absl::StripPrefix(name, "arr_");
    if (!position.empty() &&
        std::ranges::all_of(position, absl::ascii_isdigit) &&
        !zip.Has(absl::StrCat(position, ".npy"))) {
      name = position;
    }
    tensors[std::string(name)] = *std::move(tensor);
  }
  return tensors;
}

}  // namespace graft
