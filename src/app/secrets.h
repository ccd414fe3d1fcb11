/* Messages quote what was typed, and end up in logs, issues and chats. */
#ifndef KEEL_APP_SECRETS_H
#define KEEL_APP_SECRETS_H

#include "base/error.h"

typedef struct keel_message {
    char text[sizeof(keel_error)];
} keel_message;

/* The text with "..." for all of a URL but its scheme, for a Hugging Face token, and for the value
 * in such as API_KEY=VALUE. A text that does not fit is cut. */
keel_message keel_without_secrets(const char *text);

/* The argument if it is too short or plain to be a secret, and else "...". */
const char *keel_unless_secret(const char *argument);

#endif
