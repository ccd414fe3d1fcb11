/* Units as a table or as JSON, and messages that hold others' text. */
#ifndef KEEL_CLI_DEVICES_PRINTING_H
#define KEEL_CLI_DEVICES_PRINTING_H

#include "base/json.h"
#include "devices/inventory.h"

/* To standard output. */
void keel_print_units(keel_memory *memory, const keel_unit *units, int64_t count, bool json);

/* Prints the value on one line of standard output, and frees it. */
void keel_print_json(keel_memory *memory, json_t *value);

/* A line on standard error, in which the message cannot move the cursor. */
void keel_print_message(keel_memory *memory, const char *command, const char *message);

#endif
