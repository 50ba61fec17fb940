// Threads. A call borrows a team, and gives it lists of independent tasks.
#pragma once

#include "float_mode.h"
#include "table.h"

namespace skmlp {

class Crew;

// The calling thread and up to `n_threads - 1` workers, which no other caller shares. All of them
// are in the kernels' `FloatMode` while the team lives.
class Team {
  public:
    explicit Team(Index n_threads);
    ~Team();

    // How many threads are worth using for a list of tasks with this many multiply-adds.
    static Index useful_threads(double multiply_adds, Index n_threads);

    Index size() const { return size_; }

    // Calls task(number, thread) for every number below `n_tasks`, and returns when all are done.
    // `thread` is below size(), for choosing scratch memory. Which thread gets which task varies,
    // so a result must not depend on it. A task must not throw.
    template <class Task>
    void run(Index n_tasks, const Task& task) {
        if (size_ == 1 || n_tasks <= 1) {
            for (Index number = 0; number < n_tasks; ++number) task(number, 0);
            return;
        }
        share(n_tasks, &task, [](const void* closure, Index number, Index thread) {
            (*static_cast<const Task*>(closure))(number, thread);
        });
    }

    using Function = void (*)(const void* closure, Index number, Index thread);

  private:
    void share(Index n_tasks, const void* closure, Function function);

    FloatMode mode_;
    Crew* crew_ = nullptr;
    Index size_ = 1;
};

}  // namespace skmlp
