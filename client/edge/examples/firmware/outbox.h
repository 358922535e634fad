/* The part that both examples share: it takes a reading, seals it once, and
 * offers those same bytes, across any number of sleeps, until the ack comes. */

#ifndef OUTBOX_H_
#define OUTBOX_H_

#include "sm4_edge.h"

/* Halts the board if it has no image. */
void outbox_start(void);

/* Whether a frame should be sent now. It then waits before saying so again. */
bool outbox_due(void);

/* The frame with the 2-byte length that goes before it on TCP. */
uint8_t outbox_size(void);
void outbox_send(void);

/* Takes a byte that came from the daemon. */
void outbox_hear(uint8_t byte);

#endif /* OUTBOX_H_ */
