#include <cuda_runtime_api.h>
#include <nccl.h>

#include <array>
#include <bit>
#include <exception>
#include <string>

#include "distributed/engine.hpp"

namespace volute::distributed {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

void check(ncclResult_t status) {
  if (status != ncclSuccess) {
    throw Error(std::string("NCCL: ") + ncclGetErrorString(status) + ": " + ncclGetLastError(nullptr));
  }
}

class Nccl final : public Engine {
 public:
  Nccl(data::Shard shard, int device, const Share& share) {
    ncclUniqueId id{};
    const ncclResult_t made = shard.index == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
    auto words = std::bit_cast<std::array<std::int64_t, sizeof id / sizeof(std::int64_t)>>(id);
    share(words);
    check(made);
    if (words == decltype(words){}) throw Error("NCCL: the first process could not start it");
    check(cudaSetDevice(device));
    check(ncclCommInitRank(&group_, shard.count, std::bit_cast<ncclUniqueId>(words), shard.index));
    // With priority, a sum starts at once, and does not wait behind the backward pass that it should overlap.
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, greatest));
  }

  ~Nccl() override {
    if (std::uncaught_exceptions() > 0) {
      ncclCommAbort(group_);
    } else {
      cudaStreamSynchronize(stream_);
      ncclCommFinalize(group_);
      ncclCommDestroy(group_);
    }
    cudaStreamDestroy(stream_);
  }

  void sum(const void* source, void* result, std::int64_t count, DType dtype) override {
    ncclResult_t earlier = ncclSuccess;
    check(ncclCommGetAsyncError(group_, &earlier));
    check(earlier);
    const ncclDataType_t type = dtype == DType::f32 ? ncclFloat32 : (dtype == DType::f64 ? ncclFloat64 : ncclInt64);
    check(ncclAllReduce(source, result, count, type, ncclSum, group_, stream_));
  }

  [[nodiscard]] void* stream() const override { return stream_; }

 private:
  ncclComm_t group_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

Engine* volute_open_nccl(data::Shard shard, int device, const Share& share) { return new Nccl(shard, device, share); }

}  // namespace volute::distributed
