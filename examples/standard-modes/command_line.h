// What the two C programs share:
//   PROGRAM encrypt|decrypt MODE KEY_FILE [IV_HEX [AAD_HEX]] <IN >OUT

#ifndef EXAMPLES_STANDARD_MODES_COMMAND_LINE_H_
#define EXAMPLES_STANDARD_MODES_COMMAND_LINE_H_

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBlock = 16, kTag = 16 };

typedef struct {
  unsigned char* data;
  size_t size;
} Bytes;

typedef struct {
  bool encrypt;
  const char* mode;
  Bytes key, iv, aad;
  Bytes text;  // Has room for a block more.
} Request;

static void Require(bool condition, const char* otherwise) {
  if (condition) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1);
}

static Bytes ReadAll(FILE* file) {
  Require(file != NULL, "cannot open the key file");
  Bytes all = {NULL, 0};
  while (!feof(file)) {
    const size_t more = all.size + 4096;
    all.data = realloc(all.data, all.size + more + kBlock);
    Require(all.data != NULL, "out of memory");
    all.size += fread(all.data + all.size, 1, more, file);
    Require(!ferror(file), "cannot read");
  }
  return all;
}

static Bytes FromHex(const char* hex) {
  Bytes bytes = {malloc(strlen(hex) / 2 + 1), 0};
  Require(bytes.data != NULL, "out of memory");
  for (; *hex != '\0'; hex += 2) {
    Require(isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]),
            "bad hex");
    sscanf(hex, "%2hhx", &bytes.data[bytes.size++]);
  }
  return bytes;
}

static Request ReadRequest(int count, char** words) {
  Require(count >= 4 && count <= 6 &&
              (strcmp(words[1], "encrypt") == 0 ||
               strcmp(words[1], "decrypt") == 0),
          "usage: encrypt|decrypt MODE KEY_FILE [IV_HEX [AAD_HEX]] <IN >OUT");
  return (Request){.encrypt = words[1][0] == 'e',
                   .mode = words[2],
                   .key = ReadAll(fopen(words[3], "rb")),
                   .iv = FromHex(count > 4 ? words[4] : ""),
                   .aad = FromHex(count > 5 ? words[5] : ""),
                   .text = ReadAll(stdin)};
}

static void WriteAll(const unsigned char* data, size_t size) {
  Require(fwrite(data, 1, size, stdout) == size && fflush(stdout) == 0,
          "cannot write");
}

#endif  // EXAMPLES_STANDARD_MODES_COMMAND_LINE_H_
