/* Sends readings over a serial line whose far end is joined to the daemon's TCP
 * port: by a serial server, a modem in transparent mode, or socat. */

#include "board.h"
#include "outbox.h"

int main(void) {
  board_start();
  outbox_start();
  for (;;) {
    for (uint8_t byte; board_receive(&byte);) outbox_hear(byte);
    if (outbox_due()) outbox_send();
    board_sleep();
  }
}
