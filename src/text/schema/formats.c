/* The formats of strings, as patterns. Each takes the spellings in common use, and nothing that its
 * standard forbids. */
#include "text/schema/compiler.h"

#define YEAR "(?:[1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define BY_FOUR "(?:0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                       \
    "(?:" YEAR "-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0["   \
    "13578]|1[02])-31)|(?:\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define CLOCK "(?:[01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(?:\\.\\d{1,9})?(?:Z|[+-]" CLOCK ")"

#define COUNT "\\d{1,6}"
#define MINUTES COUNT "M(?:" COUNT "S)?"
#define HOURS "T(?:" COUNT "H(?:" MINUTES ")?|" MINUTES "|" COUNT "S)"
#define MONTHS COUNT "M(?:" COUNT "D)?"
#define DURATION                                                                                   \
    "P(?:(?:" COUNT "Y(?:" MONTHS ")?|" MONTHS "|" COUNT "D)(?:" HOURS ")?|" HOURS "|" COUNT "W)"

#define HEX "[0-9a-fA-F]"
#define OCTET "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(?:\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(?:" GROUP "(?::" GROUP "){0," #more "})?"
#define IPV6                                                                                                 \
    GROUP                                                                                                    \
    "(?::" GROUP                                                                                             \
    "){7}|::" GROUPS(6) "|" GROUPS(0) "::" GROUPS(5) "|" GROUPS(1) "::" GROUPS(4) "|" GROUPS(2) "::" GROUPS( \
        3) "|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(4) "::" GROUPS(1) "|" GROUPS(5) ":"                       \
                                                                                   ":" GROUPS(0) "|" GROUPS( \
                                                                                       6) "::"

/* A label has at most 63 characters, and two hyphens together would make it an encoded one. */
#define LABEL "[A-Za-z0-9](?:-?[A-Za-z0-9]){0,31}"
#define HOSTNAME "(?:" LABEL "\\.)*[A-Za-z](?:-?[A-Za-z0-9]){0,31}"
/* With 69 characters in all, at most 64 come before the @. */
#define EMAIL "[A-Za-z0-9_+-]+(?:\\.[A-Za-z0-9_+-]+)*@(?:" LABEL "\\.)+[A-Za-z]{2,24}"

#define PATH_CHARACTER "(?:[A-Za-z0-9._~!$&'()*+,;=:@-]|%" HEX HEX ")"
#define PATH "(?:/" PATH_CHARACTER "*)*"
#define QUERY "(?:\\?(?:" PATH_CHARACTER "|[/?])*)?(?:#(?:" PATH_CHARACTER "|[/?])*)?"
#define SCHEME "[a-z][a-z0-9+.-]{0,31}"
#define HOST "(?:(?:[A-Za-z0-9-]+\\.)*[A-Za-z][A-Za-z0-9-]*|" IPV4 ")(?::(?:[1-5]?\\d{1,4}))?"
#define URI "(?:" SCHEME "://" HOST PATH "|(?:mailto|tel|urn):" PATH_CHARACTER "+)" QUERY
#define REFERENCE URI "|/?(?:[A-Za-z0-9._~-]+" PATH ")?" QUERY
#define POINTER "(?:/(?:[^~/]|~[01])*)*"

#define WHOLE(pattern) "^(?:" pattern ")$"

static const keel_string_format formats[] = {
    {.name = "date", .pattern = WHOLE(DATE)},
    {.name = "time", .pattern = WHOLE(TIME)},
    {.name = "date-time", .pattern = WHOLE(DATE "T" TIME)},
    {.name = "duration", .pattern = WHOLE(DURATION)},
    {.name = "uuid", .pattern = WHOLE(HEX "{8}(?:-" HEX "{4}){3}-" HEX "{12}")},
    {.name = "uuid4",
     .pattern = WHOLE(HEX "{8}-" HEX "{4}-4" HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}")},
    {.name = "ipv4", .pattern = WHOLE(IPV4)},
    {.name = "ipv6", .pattern = WHOLE(IPV6)},
    {.name = "hostname", .pattern = WHOLE(HOSTNAME), .most = 253},
    {.name = "idn-hostname", .pattern = WHOLE(HOSTNAME), .most = 253},
    {.name = "email", .pattern = WHOLE(EMAIL), .most = 69},
    {.name = "idn-email", .pattern = WHOLE(EMAIL), .most = 69},
    {.name = "uri", .pattern = WHOLE(URI)},
    {.name = "iri", .pattern = WHOLE(URI)},
    {.name = "uri-reference", .pattern = WHOLE(REFERENCE)},
    {.name = "iri-reference", .pattern = WHOLE(REFERENCE)},
    {.name = "json-pointer", .pattern = WHOLE(POINTER)},
    {.name = "relative-json-pointer", .pattern = WHOLE("(?:0|[1-9]\\d{0,5})(?:#|" POINTER ")")},
    {.name = "uri-template"},
    {.name = "regex"}};

const keel_string_format *keel_find_string_format(const char *name) {
    for (int i = 0; i < KEEL_COUNT(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}
