#include "graft/tools/graft/program.h"

int main(int argc, char** argv) { return graft::cli::Main(argc, argv); }
