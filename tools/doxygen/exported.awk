# Prints a Python module as its users see it. The first file gives the docstring and __all__, and
# the others the functions and classes that __all__ names, with their base classes.

NR == FNR {
  if (quotes < 2) {
    print
    quotes += gsub(/"""/, "")
  }
  if (/^__all__/) in_all = 1
  if (in_all) for (i = split($0, words, "\""); i > 0; --i) exported[words[i]]
  if (/\]/) in_all = 0
  next
}

# A statement of the module starts in the first column, as the end of a signature does.
/^[^ )]/ {
  split($0, words, /[ (:,)]+/)
  name = /^(def|class) / ? words[2] : ""
  names[++count] = name
  if (/^class / && name in exported) exported[words[3]]
}

{ statements[count] = statements[count] $0 "\n" }

END { for (i = 1; i <= count; ++i) if (names[i] != "" && names[i] in exported) print statements[i] }
