// Running a call that is one batch of items.

#ifndef SERVER_SERVICES_SUBMIT_H_
#define SERVER_SERVICES_SUBMIT_H_

#include <memory>
#include <utility>

#include "server/engine/batcher.h"
#include "server/format/batch_results.h"
#include "server/gate/call.h"

namespace sm4d {

// Replies with the Batch's TakeResults(), or with why it did not run.
template <typename ItemBatch>
void SubmitAndReply(Batcher& batcher, Call call,
                    const std::shared_ptr<ItemBatch>& batch,
                    Reply<BatchResults> reply) {
  batch->urgency = std::move(call.urgency);
  batcher.Submit(batch, [batch, reply = std::move(reply)](
                            const absl::Status& status) mutable {
    if (status.ok()) {
      reply(batch->TakeResults());
    } else {
      reply(status);
    }
  });
}

}  // namespace sm4d

#endif  // SERVER_SERVICES_SUBMIT_H_
