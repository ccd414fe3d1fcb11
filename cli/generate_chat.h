/* The chats of keel generate. */
#ifndef KEEL_CLI_GENERATE_CHAT_H
#define KEEL_CLI_GENERATE_CHAT_H

#include "generate_text.h"

/* The prompt for --messages, or for --chat with --prompt. */
keel_tensor *keel_encode_chat_request(keel_context *context, keel_language_model *model,
                                      const keel_text_request *request);

/* Answers each line of standard input, and remembers what was said, until the input ends. */
void keel_hold_conversation(keel_context *context, keel_language_model *model,
                            keel_text_request *request);

#endif
