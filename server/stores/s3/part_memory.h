// One bound, for the whole process, on the parts that wait to be sent.

#ifndef SERVER_STORES_S3_PART_MEMORY_H_
#define SERVER_STORES_S3_PART_MEMORY_H_

#include <cstdint>

namespace sm4d {

class PartMemoryLease {
 public:
  // Waits its turn, and then until `bytes` are free or no other lease is left.
  // `held` counts a session's leases. One that has any does not wait, as it
  // could be waiting for itself.
  PartMemoryLease(uint64_t bytes, int& held);
  ~PartMemoryLease();

  PartMemoryLease(const PartMemoryLease&) = delete;
  PartMemoryLease& operator=(const PartMemoryLease&) = delete;

 private:
  const uint64_t bytes_;
  int& held_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_S3_PART_MEMORY_H_
