#include "graft/tools/graft/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace graft::cli {
namespace {

constexpr char kWipeLine[] = "\r\x1b[K";

size_t Width(absl::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

// "12.5", "3 dB", "40%", or a dash for a missing number.
bool LooksNumeric(absl::string_view cell) {
  double number = 0;
  return cell.empty() || cell == "-" ||
         absl::SimpleAtod(cell.substr(0, cell.find_first_of(" %")), &number);
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string printable;
  for (size_t i = 0; i < text.size(); ++i) {
    // Terminals obey U+0080 to U+009F as well.
    if (text[i] == '\xC2' && i + 1 < text.size() &&
        (text[i + 1] & 0xE0) == 0x80) {
      absl::StrAppendFormat(&printable, "\\u%04x", text[++i] & 0xFF);
    } else if (absl::ascii_iscntrl(text[i])) {
      absl::StrAppendFormat(&printable, "\\x%02x", text[i]);
    } else {
      printable += text[i];
    }
  }
  return printable;
}

void Warn(absl::string_view message) {
  absl::FPrintF(stderr, "%sgraft: warning: %s\n",
                isatty(STDERR_FILENO) != 0 ? kWipeLine : "",
                Printable(message));
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  struct Column {
    size_t width = 0;
    bool numeric = true;
  };
  std::vector<Column> columns;
  for (const std::vector<std::string>& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, Width(Printable(row[i])));
      columns[i].numeric &= &row == &rows.front() || LooksNumeric(row[i]);
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string padding(columns[i].width - Width(cell), ' ');
      line += (columns[i].numeric ? padding + cell : cell + padding) + "  ";
    }
    table.append(absl::StripTrailingAsciiWhitespace(line)).append("\n");
  }
  return table;
}

ProgressBar::ProgressBar() : enabled_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() { Wipe(); }

std::function<void(absl::string_view, size_t, size_t)>
ProgressBar::AsProgress() {
  return std::bind_front(&ProgressBar::Update, this);
}

void ProgressBar::Wipe() {
  if (std::exchange(drawn_, false)) std::fputs(kWipeLine, stderr);
}

void ProgressBar::Update(absl::string_view stage, size_t done, size_t total) {
  if (!enabled_ || total == 0) return;
  constexpr size_t kWidth = 30;
  const size_t filled = std::min(done, total) * kWidth / total;
  absl::FPrintF(stderr, "%s%s [%s%s] %d/%d", kWipeLine, Printable(stage),
                std::string(filled, '#'), std::string(kWidth - filled, '.'),
                done, total);
  drawn_ = true;
}

}  // namespace graft::cli
