// Notices when workers do not help, because other processes have the processors, and rests them.
// This changes only who does a task, and so no result.
#pragma once

#include <time.h>

#include <algorithm>
#include <chrono>

#include "table.h"

namespace skmlp {

using Clock = std::chrono::steady_clock;

// Only the thread that has borrowed the crew uses this.
class Pacer {
  public:
    // Time counts only between these two.
    void resume() { wall_mark_ = Clock::now(), processor_mark_ = processor_time(); }
    void pause() {
        const auto now = Clock::now();
        const auto used = processor_time();
        if (!resting_) trial_.wall += now - wall_mark_, trial_.working += used - processor_mark_;
        wall_mark_ = now, processor_mark_ = used;
    }

    bool resting() {
        if (resting_ && Clock::now() >= rest_until_) {
            resting_ = false;
            resume();
        }
        return resting_;
    }

    // One shared job: its tasks, those that the caller did, and how long the caller then spun.
    void record(Index n_tasks, Index own_tasks, Clock::duration spun, Clock::time_point now) {
        trial_.jobs += 1;
        trial_.own_shares += double(own_tasks) / double(n_tasks);
        trial_.working -= spun;
        if (trial_.wall + (now - wall_mark_) < TRIAL) return;
        pause();
        // Alone, the caller would have needed its working time divided by its share of the tasks.
        resting_ = trial_.working * trial_.jobs < LEAST_GAIN * trial_.wall * trial_.own_shares;
        rest_until_ = now + rest_;
        rest_ = resting_ ? std::min(2 * rest_, LONGEST_REST) : SHORTEST_REST;
        trial_ = {};
    }

  private:
    static constexpr std::chrono::milliseconds TRIAL{20}, SHORTEST_REST{20}, LONGEST_REST{640};
    static constexpr double LEAST_GAIN = 1.1;

    // How long this thread has had a processor.
    static Clock::duration processor_time() {
#ifdef CLOCK_THREAD_CPUTIME_ID
        timespec time = {};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
#else
        return Clock::now().time_since_epoch();
#endif
    }

    struct Trial {
        Clock::duration wall, working;
        double jobs, own_shares;
    } trial_ = {};
    Clock::time_point wall_mark_, rest_until_;
    Clock::duration processor_mark_ = {};
    std::chrono::milliseconds rest_ = SHORTEST_REST;
    bool resting_ = false;
};

}  // namespace skmlp
