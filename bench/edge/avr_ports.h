/* Addresses that neither ATmega uses, to which avr_sim gives a meaning. */

#ifndef BENCH_EDGE_AVR_PORTS_H_
#define BENCH_EDGE_AVR_PORTS_H_

enum {
  PORT_DATA = 0xf0, /* Standard input and output. */
  PORT_START_COUNT, /* These two are as in harness.h. */
  PORT_WRITE_COUNT,
  PORT_EXIT /* Writes the stack's greatest depth in 4 bytes, and exits. */
};

#define AVR_PORT(address) (*(volatile uint8_t*)(address))

#endif /* BENCH_EDGE_AVR_PORTS_H_ */
