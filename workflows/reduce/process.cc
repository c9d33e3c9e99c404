#include "graft/workflows/reduce/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <csignal>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace graft::reducing {
namespace {

[[noreturn]] void BeTheChild(absl::FunctionRef<bool()> work, int log) {
  setpgid(0, 0);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    std::signal(number, SIG_DFL);
  }
  const rlimit no_core_files = {};
  setrlimit(RLIMIT_CORE, &no_core_files);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  // GNU's OpenMP would wait for the pool that this thread had before the fork.
  // A new thread gets a pool of its own.
  std::thread([&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(work() ? 0 : 1);
  }).join();
  _exit(1);
}

}  // namespace

absl::StatusOr<Ending> RunInChild(absl::FunctionRef<bool()> work,
                                  const std::string& log, double seconds,
                                  absl::FunctionRef<bool()> go_on) {
  const int descriptor =
      open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, log);
  const absl::Cleanup close_log = [&] { close(descriptor); };
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  if (child == 0) BeTheChild(work, descriptor);
  setpgid(child, child);  // Whichever of the two comes first.
  // Until the child is reaped, no other group can have its number.
  absl::Cleanup end = [&] {
    kill(-child, SIGKILL);
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  };

  using Seconds = std::chrono::duration<double>;
  const auto start = std::chrono::steady_clock::now();
  while (go_on()) {
    siginfo_t info = {};
    if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) < 0) {
      std::move(end).Cancel();
      return absl::ErrnoToStatus(errno, "cannot wait for a process");
    }
    if (info.si_pid != 0) {
      if (info.si_code != CLD_EXITED) return Ending::kCrashed;
      return info.si_status == 0 ? Ending::kTrue : Ending::kFalse;
    }
    const Seconds elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > seconds) return Ending::kTimedOut;
    std::this_thread::sleep_for(
        std::clamp(elapsed / 10, Seconds(0.001), Seconds(0.05)));
  }
  return absl::CancelledError("interrupted");
}

double SecondsOfChildren() {
  rusage usage = {};
  getrusage(RUSAGE_CHILDREN, &usage);
  return absl::ToDoubleSeconds(absl::DurationFromTimeval(usage.ru_utime) +
                               absl::DurationFromTimeval(usage.ru_stime));
}

void LimitProcessorTime(double seconds) {
  const auto whole = static_cast<rlim_t>(std::ceil(seconds));
  const rlimit limit = {whole, whole};
  setrlimit(RLIMIT_CPU, &limit);
}

}  // namespace graft::reducing
