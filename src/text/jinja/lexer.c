/* Tokens, and the white space that tags take from the text around them. */
#include "base/ascii.h"
#include "base/escape.h"
#include "base/number.h"
#include "text/jinja/syntax.h"

static jinja_value between(const char *start, const char *end) {
    return JINJA_VALUE(JINJA_STRING, .text = start, .count = end - start);
}

static void move_to(jinja_lexer *lexer, const char *end) {
    for (; lexer->at < end; lexer->at++)
        lexer->line += *lexer->at == '\n';
}

static void emit(jinja_lexer *lexer, jinja_token_kind kind, const char *end) {
    lexer->token.kind = kind;
    lexer->token.spelling = between(lexer->at, end);
    lexer->token.line = lexer->line;
    move_to(lexer, end);
}

static void refuse(jinja_lexer *lexer, const char *problem) {
    if (!lexer->machine->failure)
        lexer->machine->line = lexer->line;
    keel_jinja_stop(lexer->machine, JINJA_MISTAKE, "%s", problem);
}

static const char *skip_space(const char *at) {
    while (*at && keel_jinja_is_space(at))
        at += keel_character_length(at);
    return at;
}

/* Where the white space before `end` starts; with `within_line`, it holds no line end. */
static const char *skip_space_back(const char *start, const char *end, bool within_line) {
    for (const char *last = end; last > start; end = last) {
        while ((*--last & 0xC0) == 0x80)
            continue;
        if (!keel_jinja_is_space(last) || (within_line && *last == '\n'))
            break;
    }
    return end;
}

/* A minus takes all the white space after a tag. Without it or a plus, a statement or a comment
 * takes one line end. */
static const char *after_tag(const char *end, char sign, bool is_print) {
    return sign == '-' ? skip_space(end) : end + (!is_print && sign != '+' && *end == '\n');
}

/* A minus takes all the white space before a tag. Without it or a plus, a statement or a comment
 * takes its indentation. */
static const char *before_tag(const jinja_lexer *lexer, const char *tag) {
    if (tag[2] == '-')
        return skip_space_back(lexer->at, tag, false);
    const char *indentation = skip_space_back(lexer->at, tag, true);
    bool starts_line = indentation == lexer->start || indentation[-1] == '\n';
    return tag[1] != '{' && tag[2] != '+' && starts_line ? indentation : tag;
}

/* Gives no token for a comment. */
static bool read_between_tags(jinja_lexer *lexer) {
    const char *tag = lexer->at;
    while (*(tag = strchrnul(tag, '{')) && !(tag[1] && strchr("{%#", tag[1])))
        tag++;
    if (tag > lexer->at || !*tag) {
        emit(lexer, *lexer->at ? JINJA_TOKEN_TEXT : JINJA_TOKEN_END,
             *tag ? before_tag(lexer, tag) : tag);
        move_to(lexer, tag);
        return true;
    }
    const char *inside = tag + 2 + (tag[2] == '-' || tag[2] == '+');
    if (tag[1] != '#') {
        lexer->closer = tag[1] == '{' ? '}' : '%';
        emit(lexer, tag[1] == '{' ? JINJA_TOKEN_PRINT_START : JINJA_TOKEN_STATEMENT_START, inside);
        return true;
    }
    const char *end = strstr(inside, "#}");
    if (end)
        move_to(lexer, after_tag(end + 2, (char)(end > inside ? end[-1] : 0), false));
    else
        refuse(lexer, "a comment is not closed");
    return false;
}

static bool read_tag_end(jinja_lexer *lexer) {
    const char *at = lexer->at;
    bool is_print = lexer->closer == '}', has_sign = *at == '-' || (*at == '+' && !is_print);
    if (lexer->brackets > 0 || at[has_sign] != lexer->closer || at[has_sign + 1] != '}')
        return false;
    emit(lexer, JINJA_TOKEN_TAG_END, at + has_sign + 2);
    move_to(lexer, after_tag(lexer->at, *at, is_print));
    lexer->closer = 0;
    return true;
}

/* An escape by number, such as x41 or 101. It moves past it. */
static uint32_t read_code_point(jinja_lexer *lexer, const char **at) {
    int digits = **at == 'x' ? 2 : **at == 'u' ? 4 : **at == 'U' ? 8 : 0;
    uint32_t point = 0;
    for (int i = 0; digits == 0 && i < 3 && **at >= '0' && **at <= '7'; i++)
        point = 8 * point + (uint32_t)(*(*at)++ - '0');
    for (*at += digits > 0; digits > 0 && keel_is_hex_digit(**at); digits--, ++*at)
        point =
            16 * point + (uint32_t)(keel_is_digit(**at) ? **at - '0' : (**at | 0x20) - 'a' + 10);
    if (digits == 0 && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF))
        return point;
    refuse(lexer, "a string has an escape that is no character");
    return 0;
}

/* As in Python, an unknown escape keeps its backslash. No escape is shorter than its character. */
static void read_string(jinja_lexer *lexer) {
    static const char letters[] = "ntrabfv\\'\"", meanings[] = "\n\t\r\a\b\f\v\\'\"";
    const char *at = lexer->at + 1, *end = at;
    while (*end && *end != *lexer->at)
        end += *end == '\\' && end[1] ? 2 : 1;
    if (!*end)
        refuse(lexer, "a string is not closed");
    char *text = keel_jinja_allocate(lexer->machine, end - at, 1), *out = text;
    if (!text)
        return;
    while (at < end) {
        const char *letter = *at == '\\' ? strchr(letters, at[1]) : NULL;
        if (letter || (*at == '\\' && at[1] == '\n')) {
            if (letter)
                *out++ = meanings[letter - letters];
            at += 2;
        } else if (*at == '\\' && strchr("xuU01234567", at[1])) {
            at++;
            out += keel_write_character(read_code_point(lexer, &at), out);
        } else {
            if (*at == '\\' && at[1] == 'N')
                refuse(lexer, "keel lacks the escape \"\\N\"");
            *out++ = *at++;
        }
    }
    lexer->token.value = between(text, out);
    emit(lexer, JINJA_TOKEN_CONSTANT, end + 1);
}

static const char *skip_digits(const char *at) {
    while (keel_is_digit(*at) || (*at == '_' && keel_is_digit(at[1])))
        at++;
    return at;
}

/* After a dot it is an index, as in messages.0.role, and so has no fraction. */
static void read_number(jinja_lexer *lexer) {
    const char *whole_end = skip_digits(lexer->at), *end = whole_end;
    if (lexer->at[-1] != '.') {
        if (*end == '.' && keel_is_digit(end[1]))
            end = skip_digits(end + 1);
        const char *exponent =
            (*end | 0x20) == 'e' ? end + 1 + (end[1] == '+' || end[1] == '-') : "";
        if (keel_is_digit(*exponent))
            end = skip_digits(exponent);
    }
    char text[64] = {0};
    size_t length = 0;
    for (const char *at = lexer->at; at < end && length < sizeof text; at++)
        if (*at != '_')
            text[length++] = *at;
    jinja_value *number = &lexer->token.value;
    *number = JINJA_VALUE(end == whole_end ? JINJA_INTEGER : JINJA_REAL);
    if (length == sizeof text || !(end == whole_end ? keel_parse_integer(text, &number->integer)
                                                    : keel_parse_real(text, &number->real)))
        refuse(lexer, "a number is too long");
    emit(lexer, JINJA_TOKEN_CONSTANT, end);
}

static void read_within_tag(jinja_lexer *lexer) {
    move_to(lexer, skip_space(lexer->at));
    const char *at = lexer->at, *end = at;
    if (read_tag_end(lexer))
        return;
    if (!*at) {
        refuse(lexer, "a tag is not closed");
    } else if (*at == '\'' || *at == '"') {
        read_string(lexer);
    } else if (keel_is_digit(*at)) {
        read_number(lexer);
    } else if (keel_is_letter(*at) || *at == '_') {
        while (keel_is_letter(*end) || keel_is_digit(*end) || *end == '_')
            end++;
        emit(lexer, JINJA_TOKEN_NAME, end);
    } else {
        bool is_double =
            (strchr("=!<>", *at) && at[1] == '=') || (strchr("/*", *at) && at[1] == *at);
        lexer->brackets += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        emit(lexer, JINJA_TOKEN_SIGN, at + keel_character_length(at) + is_double);
    }
}

void keel_jinja_advance(jinja_lexer *lexer) {
    if (lexer->closer && !lexer->machine->failure)
        read_within_tag(lexer);
    else
        while (!lexer->machine->failure && !read_between_tags(lexer))
            continue;
    if (lexer->machine->failure)
        lexer->token.kind = JINJA_TOKEN_END;
    else
        lexer->machine->line = lexer->token.line;
}
