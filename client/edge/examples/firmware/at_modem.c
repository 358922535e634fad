/* Sends readings through a modem that speaks Espressif's AT commands and has
 * already joined a network. Nothing waits for an answer: whatever goes wrong,
 * the frame falls due again, and the modem is asked again. */

#include "board.h"
#include "outbox.h"

#ifndef DAEMON_HOST
#define DAEMON_HOST "192.0.2.1"
#endif
#ifndef DAEMON_PORT
#define DAEMON_PORT "7000"
#endif

#define CONNECT_WITHIN_MS 10000
#define MAX_DELIVERY_BYTES 2920

static bool connected;
static bool dialling; /* Until the modem's closing OK or ERROR. */
static uint32_t dialled_at;
static uint8_t promised;  /* What AT+CIPSEND announced, until its prompt. */
static uint16_t incoming; /* What is left of a "+IPD,length:" delivery. */
static char line[20];
static uint8_t line_len;

static void say(const char* text) {
  while (*text != '\0') board_send((uint8_t)*text++);
}

static bool line_starts(const char* text) {
  for (uint8_t i = 0; text[i] != '\0'; ++i) {
    if (i == line_len || line[i] != text[i]) return false;
  }
  return true;
}

static void dial(void) {
  say("AT+CIPSTART=\"TCP\",\"" DAEMON_HOST "\"," DAEMON_PORT "\r\n");
  dialling = true;
  dialled_at = board_now();
}

static void ask_to_send(void) {
  promised = outbox_size();
  say("AT+CIPSEND=");
  for (uint8_t place = 100; place > 0; place /= 10) {
    if (promised >= place) board_send((uint8_t)('0' + promised / place % 10));
  }
  say("\r\n");
}

static uint16_t delivery_length(void) {
  uint16_t length = 0;
  for (uint8_t i = sizeof "+IPD," - 1; i < line_len; ++i) {
    length = (uint16_t)(10 * length + (line[i] - '0'));
  }
  return length <= MAX_DELIVERY_BYTES ? length : 0;
}

static void hear_line(void) {
  if (line_starts("CONNECT") || line_starts("ALREADY CONNECTED")) {
    connected = true;
  } else if (dialling && (line_starts("OK") || line_starts("ERROR"))) {
    dialling = false;
  } else if (line_starts("CLOSED") || line_starts("ERROR")) {
    connected = false;
    promised = 0;
  }
}

static void hear(uint8_t byte) {
  if (incoming > 0) {
    --incoming;
    outbox_hear(byte);
  } else if (byte == '>' && line_len == 0 && promised > 0) {
    outbox_send();
    promised = 0;
  } else if (byte == ':' && line_starts("+IPD,")) {
    incoming = delivery_length();
    line_len = 0;
  } else if (byte == '\n') {
    hear_line();
    line_len = 0;
  } else if (line_len < sizeof line) {
    line[line_len++] = (char)byte;
  }
}

int main(void) {
  board_start();
  outbox_start();
  for (;;) {
    for (uint8_t byte; board_receive(&byte);) hear(byte);
    if (board_now() - dialled_at > CONNECT_WITHIN_MS) dialling = false;
    if (!dialling && outbox_due()) (connected ? ask_to_send : dial)();
    board_sleep();
  }
}
