#ifndef GRAFT_TOOLS_GRAFT_PROGRAM_H_
#define GRAFT_TOOLS_GRAFT_PROGRAM_H_

namespace graft::cli {

// The whole `graft` command. Returns its exit status. Call it once in a
// process.
int Main(int argc, char** argv);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_PROGRAM_H_
