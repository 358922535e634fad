// Intel's IPP Cryptography, where the build found it. Each function returns
// null if it did not, or if the library lacks the operation on this CPU.

#ifndef BENCH_PEERS_IPP_H_
#define BENCH_PEERS_IPP_H_

#include <memory>

#include "bench/peers/peer.h"

namespace sm4d::peers {

// ippcp, which takes one message at a time: CTR and CBC decryption.
std::unique_ptr<Peer> MakeIpp(sm4::Op op);

// crypto_mb, which takes 16 at a time on GFNI with AVX-512: GCM sealing with no
// associated data, and IEEE XTS encryption under one key.
std::unique_ptr<Peer> MakeIppMultiBuffer(sm4::Op op);

}  // namespace sm4d::peers

#endif  // BENCH_PEERS_IPP_H_
