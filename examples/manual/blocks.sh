#!/usr/bin/env bash
# Prints the code blocks of one language from a page of the manual, as one program.
#
#   examples/manual/blocks.sh python|sh|cpp|text PAGE
#
# The `text` blocks are what the program prints.
set -euo pipefail

language="${1:?usage: blocks.sh LANGUAGE PAGE}"
page="${2:?usage: blocks.sh LANGUAGE PAGE}"
blocks() { awk -v start="\`\`\`$language" '/^```/ { inside = $0 == start; next } inside' "$page"; }

if [[ "$language" != cpp ]]; then
  blocks
  exit
fi
blocks | grep '^#include'
cat <<END
absl::Status Run() {
$(blocks | grep -v '^#include')
  return absl::OkStatus();
}
int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
END
