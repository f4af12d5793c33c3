#include <mpi.h>

#include <array>
#include <exception>
#include <limits>
#include <string>
#include <thread>

#include "distributed/engine.hpp"

namespace volute::distributed {
namespace {

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> message{};
  int length = 0;
  MPI_Error_string(status, message.data(), &length);
  throw Error(std::string("MPI: ") + message.data());
}

data::Shard place_in(MPI_Comm group) {
  data::Shard shard;
  check(MPI_Comm_rank(group, &shard.index));
  check(MPI_Comm_size(group, &shard.count));
  return shard;
}

/// The launcher ends the job when a process dies. One that merely returns early would leave the others waiting, so on
/// leaving each tells the next how many sums it took part in.
class Mpi final : public Engine {
 public:
  Mpi(data::Shard& shard, data::Shard& local) {
    int level = 0;
    check(MPI_Initialized(&guest_));
    int finished = 0;
    check(MPI_Finalized(&finished));
    if (finished != 0) throw Error("World: MPI cannot start again after it has ended; make one World, in main");
    check(guest_ != 0 ? MPI_Query_thread(&level) : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    if (level < MPI_THREAD_SERIALIZED) throw Error("World: MPI must run with MPI_THREAD_SERIALIZED or more");
    check(MPI_Comm_dup(MPI_COMM_WORLD, &group_));
    check(MPI_Comm_set_errhandler(group_, MPI_ERRORS_RETURN));
    shard = shard_ = place_in(group_);

    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(group_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    local = place_in(machine);
    check(MPI_Comm_free(&machine));
    check(MPI_Irecv(&their_sums_, 1, MPI_INT64_T, neighbour(-1), 0, group_, &farewell_));
  }

  ~Mpi() override {
    // Exiting without MPI_Finalize makes the launcher end the job, as a failure should.
    if (broken_ || std::uncaught_exceptions() > 0) return;
    MPI_Send(&sums_, 1, MPI_INT64_T, neighbour(1), 0, group_);
    MPI_Wait(&farewell_, MPI_STATUS_IGNORE);
    MPI_Comm_free(&group_);
    if (guest_ == 0) MPI_Finalize();
  }

  void sum(const void* source, void* result, std::int64_t count, DType dtype) override {
    if (broken_) throw Error("World: an earlier sum failed");
    if (count > std::numeric_limits<int>::max()) throw Error("World: MPI sums at most 2^31 - 1 elements at once");
    MPI_Datatype type = dtype == DType::f32 ? MPI_FLOAT : (dtype == DType::f64 ? MPI_DOUBLE : MPI_INT64_T);
    MPI_Request request = MPI_REQUEST_NULL;
    broken_ = true;
    ++sums_;
    check(MPI_Iallreduce(source, result, static_cast<int>(count), type, MPI_SUM, group_, &request));
    while (!has_finished(request)) {
      if (has_finished(farewell_) && their_sums_ < sums_) {
        throw Error("World: process " + std::to_string(neighbour(-1)) + " has left the job");
      }
      std::this_thread::yield();
    }
    broken_ = false;
  }

 private:
  static bool has_finished(MPI_Request& request) {
    int finished = 0;
    check(MPI_Test(&request, &finished, MPI_STATUS_IGNORE));
    return finished != 0;
  }

  [[nodiscard]] int neighbour(int step) const { return (shard_.index + shard_.count + step) % shard_.count; }

  int guest_ = 0;  // Whether the program itself started MPI.
  MPI_Comm group_ = MPI_COMM_NULL;
  data::Shard shard_;
  bool broken_ = false;
  std::int64_t sums_ = 0;
  std::int64_t their_sums_ = 0;
  MPI_Request farewell_ = MPI_REQUEST_NULL;
};

}  // namespace

Engine* volute_open_mpi(data::Shard& shard, data::Shard& local) { return new Mpi(shard, local); }

}  // namespace volute::distributed
