// Answers as LibTorch 2.1 does when libgraft.so asks for its version.

#include <map>
#include <string>

namespace caffe2 {

const std::map<std::string, std::string>& GetBuildOptions() {
  static const auto* options =
      new std::map<std::string, std::string>{{"TORCH_VERSION", "2.1.0"}};
  return *options;
}

}  // namespace caffe2
