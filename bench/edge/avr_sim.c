/* Runs AVR firmware in simavr, at 16 MHz:
 *
 *   avr_sim CHIP FIRMWARE serial|counted
 *
 * Standard input and output are USART0, or else the ports of avr_ports.h. If
 * eeprom.bin is in the working folder it is the start of the EEPROM, and takes
 * each byte as it changes. With $CUT_POWER_AT=N the power fails while the Nth
 * such byte is erased but not yet programmed. */

#include <avr_eeprom.h>
#include <avr_uart.h>
#include <fcntl.h>
#include <poll.h>
#include <sim_avr.h>
#include <sim_cycle_timers.h>
#include <sim_elf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "avr_ports.h"

enum { EXIT_POWER_CUT = 70, EXIT_HALTED, EXIT_FAILED };
enum { IMAGE_BYTES = 48, CYCLES_A_RECEIVED_BYTE = 8000 };

static FILE* output;
static avr_cycle_count_t count_started;
static unsigned lowest_stack = 0xffff;

static void fail(const char* what) {
  fprintf(stderr, "avr_sim: %s\n", what);
  exit(EXIT_FAILED);
}

static void log_errors(avr_t* avr, int level, const char* format,
                       va_list arguments) {
  (void)avr;
  if (level == LOG_ERROR) vfprintf(stderr, format, arguments);
}

static void write_word(uint32_t word) {
  for (int shift = 24; shift >= 0; shift -= 8) {
    putc((uint8_t)(word >> shift), output);
  }
}

static uint8_t read_port(avr_t* avr, avr_io_addr_t port, void* unused) {
  (void)avr, (void)port, (void)unused;
  const int byte = getchar();
  if (byte == EOF) exit(0);
  return (uint8_t)byte;
}

static void write_port(avr_t* avr, avr_io_addr_t port, uint8_t byte,
                       void* unused) {
  (void)unused;
  if (port == PORT_DATA) putc(byte, output);
  if (port == PORT_START_COUNT) count_started = avr->cycle;
  if (port == PORT_WRITE_COUNT) write_word(avr->cycle - count_started);
  if (port == PORT_EXIT) {
    write_word(avr->ramend - lowest_stack);
    exit(byte);
  }
}

static void transmit(avr_irq_t* irq, uint32_t byte, void* unused) {
  (void)irq, (void)unused;
  putc((int)byte, output);
  fflush(output);
}

static avr_cycle_count_t receive(avr_t* avr, avr_cycle_count_t now, void* irq) {
  (void)avr;
  struct pollfd input = {STDIN_FILENO, POLLIN, 0};
  uint8_t byte = 0;
  /* An idle line is looked at less often, to let the simulator sleep. */
  if (poll(&input, 1, 0) != 1) return now + 20 * CYCLES_A_RECEIVED_BYTE;
  if (read(STDIN_FILENO, &byte, 1) != 1) exit(0);
  avr_raise_irq(irq, byte);
  return now + CYCLES_A_RECEIVED_BYTE;
}

static void attach_serial(avr_t* avr) {
  uint32_t no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  avr_irq_t* irqs = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(irqs + UART_IRQ_OUTPUT, transmit, NULL);
  avr_cycle_timer_register(avr, 1, receive, irqs + UART_IRQ_INPUT);
}

static void attach_ports(avr_t* avr) {
  avr_register_io_read(avr, PORT_DATA, read_port, NULL);
  for (int port = PORT_DATA; port <= PORT_EXIT; ++port) {
    avr_register_io_write(avr, port, write_port, NULL);
  }
}

static void save_eeprom(int file, const uint8_t* eeprom, uint8_t* saved) {
  static long writes;
  const char* cut_at = getenv("CUT_POWER_AT");
  const bool cut = cut_at != NULL && ++writes == strtol(cut_at, NULL, 10);
  int at = 0;
  while (saved[at] == eeprom[at]) ++at;
  saved[at] = cut ? 0xff : eeprom[at];
  if (pwrite(file, saved + at, 1, at) != 1) fail("cannot write eeprom.bin");
  if (cut) exit(EXIT_POWER_CUT);
}

/* Firmware sets the pointer's high half first, so for a moment it is wrong by a
 * multiple of 256. */
static void watch_stack(const avr_t* avr) {
  static uint8_t last_low;
  const uint8_t low = avr->data[R_SPL];
  const unsigned pointer = low | (unsigned)avr->data[R_SPH] << 8;
  if (low != last_low && pointer < lowest_stack) lowest_stack = pointer;
  last_low = low;
}

int main(int argc, char** argv) {
  if (argc != 4) fail("usage: avr_sim CHIP FIRMWARE serial|counted");
  /* simavr prints remarks of its own. */
  output = fdopen(dup(STDOUT_FILENO), "wb");
  if (output == NULL || freopen("/dev/null", "w", stdout) == NULL) {
    fail("cannot use standard output");
  }
  avr_global_logger_set(log_errors);

  static elf_firmware_t firmware;
  avr_t* avr = avr_make_mcu_by_name(argv[1]);
  if (avr == NULL || elf_read_firmware(argv[2], &firmware) != 0) {
    fail("no such chip, or no such firmware");
  }
  firmware.frequency = 16000000;
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  (strcmp(argv[3], "serial") == 0 ? attach_serial : attach_ports)(avr);

  avr_eeprom_desc_t eeprom = {NULL, 0, IMAGE_BYTES};
  avr_ioctl(avr, AVR_IOCTL_EEPROM_GET, &eeprom);
  if (eeprom.ee == NULL) fail("this chip has no EEPROM");
  const int file = open("eeprom.bin", O_RDWR);
  if (file >= 0 && read(file, eeprom.ee, IMAGE_BYTES) < 0) {
    fail("cannot read eeprom.bin");
  }
  uint8_t saved[IMAGE_BYTES];
  memcpy(saved, eeprom.ee, sizeof saved);

  for (;;) {
    const int state = avr_run(avr);
    if (state == cpu_Done) return EXIT_HALTED;
    if (state == cpu_Crashed) fail("the firmware crashed");
    watch_stack(avr);
    if (file >= 0 && memcmp(saved, eeprom.ee, sizeof saved) != 0) {
      save_eeprom(file, eeprom.ee, saved);
    }
  }
}
