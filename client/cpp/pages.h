// Reading a listing that comes a page at a time.

#ifndef CLIENT_CPP_PAGES_H_
#define CLIENT_CPP_PAGES_H_

#include <vector>

#include "client/cpp/connection.h"

namespace sm4d {

// `items_of` gives a page's items.
template <typename Item, typename Stub, typename Request, typename Response>
absl::StatusOr<std::vector<Item>> AllPages(
    Connection& connection,
    grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                 Response*),
    const auto& items_of, Request request = {}) {
  std::vector<Item> all;
  do {
    SM4D_ASSIGN_OR_RETURN(const Response page,
                          connection.Call(method, request));
    all.insert(all.end(), items_of(page).begin(), items_of(page).end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace sm4d

#endif  // CLIENT_CPP_PAGES_H_
