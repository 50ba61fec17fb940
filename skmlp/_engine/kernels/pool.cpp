// Each thread starts on its own share of a job's tasks, which keeps the same data in the same
// cache from step to step, and then takes from the ends of the others' shares. The caller waits
// only for tasks that were begun, never for a worker that is asleep or has no processor.
#include "pool.h"

#include "pacer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace skmlp {
namespace {

using std::chrono::microseconds;

constexpr Index MAX_THREADS = 256;
constexpr Index MAX_TASKS = (1 << 24) - 1;
// Below this many multiply-adds for each thread, passing data between cores costs what it gains.
constexpr double WORK_PER_THREAD = 6e5;
// A waiting thread spins for this long, then sleeps. It never yields: that would hand a whole time
// slice to any other busy process.
constexpr microseconds SPIN_TIME(500);

void relax() {
#if defined(__SSE2__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

#ifdef __linux__
int current_processor() { return sched_getcpu(); }

// Linux often wakes a thread on the processor of the one that woke it, and may leave it there,
// where the two only take turns. This moves it to any other that it may use, without pinning it.
void leave_processor(int processor) {
    cpu_set_t allowed;
    if (processor < 0 || processor != sched_getcpu()) return;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(processor, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
int current_processor() { return -1; }
void leave_processor(int) {}
#endif

// Lets threads wait for a condition on atomics. Whoever makes it true calls `notify`.
class Signal {
  public:
    template <class Ready>
    void wait(Ready ready) {
        if (ready()) return;
        for (const auto end = Clock::now() + SPIN_TIME; Clock::now() < end;)
            for (int i = 0; i < 16; ++i, relax())
                if (ready()) return;
        std::unique_lock<std::mutex> lock(mutex_);
        ++sleepers_;
        wakeup_.wait(lock, ready);
        --sleepers_;
    }

    void notify() {
        if (sleepers_ == 0) return;
        {
            std::lock_guard<std::mutex> lock(mutex_);
        }
        wakeup_.notify_all();
    }

  private:
    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::atomic<int> sleepers_{0};
};

// The unclaimed tasks of one thread. The job's thread count is in the same word as the range, so
// a worker that arrives late from an earlier, larger job cannot claim a task of this one.
class alignas(128) Share {
  public:
    void reset(Index begin, Index end, Index n_threads) {
        word_.store(n_threads << 48 | end << 24 | begin, std::memory_order_release);
    }

    // A task's number, or −1 if none is left for this thread.
    Index claim(Index thread, bool from_front) {
        for (Index word = word_.load(std::memory_order_relaxed);;) {
            const Index begin = word & MAX_TASKS, end = word >> 24 & MAX_TASKS;
            if (begin == end || thread >= word >> 48) return -1;
            if (word_.compare_exchange_weak(word, from_front ? word + 1 : word - (1 << 24),
                                            std::memory_order_acquire, std::memory_order_relaxed))
                return from_front ? begin : end - 1;
        }
    }

  private:
    std::atomic<Index> word_{0};
};

}  // namespace

// Workers and their current job. A crew is never destroyed, so its threads never outlive it.
class Crew {
  public:
    // Returns how many threads there are, the caller included: the system may refuse more.
    Index hire(Index n_threads) {
        try {
            for (; size_ < n_threads; ++size_) std::thread(&Crew::serve, this, size_).detach();
        } catch (const std::system_error&) {
        } catch (const std::bad_alloc&) {
        }
        return std::min(size_, n_threads);
    }

    void run(Index n_threads, Index first, Index n_tasks, const void* closure,
             Team::Function function) {
        first_ = first, closure_ = closure, function_ = function;
        callers_processor_.store(current_processor(), std::memory_order_relaxed);
        unfinished_.store(n_tasks, std::memory_order_relaxed);
        for (Index thread = 0; thread < n_threads; ++thread)
            shares_[thread].reset(n_tasks * thread / n_threads, n_tasks * (thread + 1) / n_threads,
                                  n_threads);
        job_ = (job_.load(std::memory_order_relaxed) / JOB_STEP + 1) * JOB_STEP + n_threads;
        started_.notify();
        const Index own_tasks = work(0, n_threads);
        const auto waiting_since = Clock::now();
        finished_.wait([&] { return unfinished_ == 0; });
        const auto now = Clock::now();
        pacer.record(n_tasks, own_tasks, std::min<Clock::duration>(now - waiting_since, SPIN_TIME),
                     now);
    }

    Pacer pacer;
    Crew* next_idle = nullptr;

  private:
    static constexpr std::uint64_t JOB_STEP = 2 * MAX_THREADS;

    void serve(Index thread) {
#ifdef __linux__
        pthread_setname_np(pthread_self(), "skmlp");
#endif
        const FloatMode mode;
        for (std::uint64_t seen = 0, job;; seen = job) {
            started_.wait([&] { return (job = job_) != seen && thread < Index(job % JOB_STEP); });
            leave_processor(callers_processor_.load(std::memory_order_relaxed));
            work(thread, job % JOB_STEP);
        }
    }

    // Returns how many tasks this thread did.
    Index work(Index thread, Index n_threads) {
        Index done = 0;
        for (Index offset = 0; offset < n_threads; ++offset) {
            Share& share = shares_[(thread + offset) % n_threads];
            // The job's fields are read only after a claim, which keeps the job from ending.
            for (Index task; (task = share.claim(thread, offset == 0)) >= 0; ++done)
                function_(closure_, first_ + task, thread);
        }
        if (done > 0 && (unfinished_ -= done) == 0) finished_.notify();
        return done;
    }

    Share shares_[MAX_THREADS];
    alignas(128) std::atomic<std::uint64_t> job_{0};  // its number · JOB_STEP + its thread count
    std::atomic<int> callers_processor_{-1};
    Index first_ = 0;
    const void* closure_ = nullptr;
    Team::Function function_ = nullptr;
    alignas(128) std::atomic<Index> unfinished_{0};
    alignas(128) Signal started_, finished_;
    Index size_ = 1;
};

namespace {

// The crews that no call is using. There are only ever as many as there were concurrent calls.
class IdleCrews {
  public:
    static IdleCrews& instance() { return *current_; }

    Crew* take() {
        const std::lock_guard<std::mutex> lock(mutex_);
        Crew* crew = first_ ? first_ : new Crew;
        first_ = crew->next_idle;
        return crew;
    }

    void give_back(Crew* crew) {
        const std::lock_guard<std::mutex> lock(mutex_);
        crew->next_idle = first_;
        first_ = crew;
    }

  private:
    static IdleCrews* create() {
#ifndef _WIN32
        // A forked child has none of the threads, and any lock may be held. It starts afresh.
        pthread_atfork(nullptr, nullptr, [] { new (current_) IdleCrews; });
#endif
        return new IdleCrews;
    }

    static IdleCrews* const current_;
    std::mutex mutex_;
    Crew* first_ = nullptr;
};

IdleCrews* const IdleCrews::current_ = IdleCrews::create();

}  // namespace

Team::Team(Index n_threads) {
    if (n_threads <= 1) return;
    crew_ = IdleCrews::instance().take();
    size_ = crew_->hire(std::min(n_threads, MAX_THREADS));
    crew_->pacer.resume();
}

Team::~Team() {
    if (!crew_) return;
    crew_->pacer.pause();
    IdleCrews::instance().give_back(crew_);
}

Index Team::useful_threads(double multiply_adds, Index n_threads) {
    const double wanted = std::min(multiply_adds / WORK_PER_THREAD, double(MAX_THREADS));
    return std::max<Index>(1, std::min(Index(wanted), n_threads));
}

void Team::share(Index n_tasks, const void* closure, Function function) {
    if (crew_->pacer.resting()) {
        for (Index number = 0; number < n_tasks; ++number) function(closure, number, 0);
        return;
    }
    for (Index first = 0; first < n_tasks; first += MAX_TASKS)
        crew_->run(size_, first, std::min(n_tasks - first, MAX_TASKS), closure, function);
}

}  // namespace skmlp
