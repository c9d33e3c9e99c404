# Turns a header's plain comments into Doxygen's. The one that opens the file describes the file,
# one after code describes that code, and indented lines are an example.

# The comments are prose, so nothing in them may act as a command or a tag.
function prose(text,    parts, count, i, result) {
  count = split(text, parts, "`")
  for (i = 1; i <= count; ++i) {
    if (i % 2) gsub(/[\\@<>&#%$]|::/, "\\\\&", parts[i])
    result = result (i > 1 ? "`" : "") parts[i]
  }
  return result
}

function set_example(on) {
  if (on != in_example) print on ? "/// @code" : "/// @endcode"
  in_example = on
}

NR == 1 { print "/// @file" (/^\/\// ? "" : "\n") }

/^ *\/\/ NOLINT/ { next }

/^ *\/\// {
  sub(/^ *\/\//, "")
  if ($0 != "") set_example(/^   / && (in_example || previous == ""))
  print "///" (in_example ? $0 : prose($0))
  previous = $0
  next
}

{
  set_example(0)
  previous = ""
  sub(/  \/\/ (namespace|NOLINT|IWYU|GRAFT_).*/, "")
  if (match($0, /  \/\/ /)) $0 = substr($0, 1, RSTART) "///< " prose(substr($0, RSTART + RLENGTH))
  print
}
