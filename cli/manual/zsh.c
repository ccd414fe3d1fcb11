/* Completion for zsh. The script works both from a folder of $fpath and when it is sourced. */
#include "choosing.h"
#include "manual/shells.h"
#include "manual/topics.h"

#include <stdio.h>
#include <string.h>

static const char closing[] = "    shift $depth words\n"
                              "    ((CURRENT -= depth))\n"
                              "    _arguments $specifications\n"
                              "}\n"
                              "if [[ $funcstack[1] == _keel ]]; then\n"
                              "    _keel \"$@\"\n"
                              "else\n"
                              "    compdef _keel keel\n"
                              "fi\n";

/* For the inside of single quotes, in a specification of _arguments. */
static void print_escaped(const char *text) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

static void print_action(const keel_offer *offer) {
    if (offer->kind == KEEL_OFFER_WORDS)
        printf(":(%s)", offer->words);
    else
        fputs(offer->kind == KEEL_OFFER_FILES ? ":_files" : ": ", stdout);
}

static void print_flag(const keel_flag *flag) {
    printf("            '%s%s%s[", flag->kind == KEEL_FLAG_TEXTS ? "*" : "", flag->name,
           flag->value ? "=" : "");
    print_escaped(flag->help);
    putchar(']');
    if (flag->value) {
        keel_offer value = keel_offer_for_flag(flag);
        putchar(':');
        print_escaped(flag->value);
        print_action(&value);
    }
    puts("'");
}

static void print_menu(bool of_recipes) {
    keel_topic topic;
    puts("        menu=(");
    for (int i = 0; keel_topic_at(i, &topic); i++) {
        if ((topic.parent != NULL) != of_recipes)
            continue;
        printf("            '%s:", topic.word);
        print_escaped(topic.summary);
        puts("'");
    }
    printf("        )\n%s"
           "        _describe %s menu\n"
           "        return\n"
           "    fi\n",
           of_recipes ? "" : "        [[ $PREFIX != -* ]] || menu=(--help --version)\n",
           of_recipes ? "recipe" : "command");
}

static void print_topic(const keel_topic *topic) {
    if (topic->has_recipes) {
        printf("    if [[ $words[2] == %s && $CURRENT == 3 && $PREFIX != -* ]]; then\n",
               topic->word);
        print_menu(true);
        printf("    if [[ $words[2] == %s && $words[3] == -* ]]; then\n        specifications+=(\n",
               topic->word);
        for (const keel_flag *flag = keel_flags_of_choices(); flag->name; flag++)
            print_flag(flag);
        puts("        )\n    fi");
    }
    if (topic->parent)
        printf("    if [[ $words[2] == %s && $words[3] == %s ]]; then\n        depth=2\n",
               topic->parent, topic->word);
    else
        printf("    if [[ $words[2] == %s ]]; then\n", topic->word);
    keel_offer operand = keel_offer_for_operand(topic);
    if (operand.kind == KEEL_OFFER_COMMAND)
        puts("        if (($words[(i)--] < CURRENT)); then\n"
             "            ((depth = $words[(i)--], CURRENT -= depth))\n"
             "            shift $depth words\n"
             "            _normal\n"
             "            return\n"
             "        fi");
    puts("        specifications+=(");
    for (const keel_flag *flag = topic->command.flags; flag && flag->name; flag++)
        print_flag(flag);
    if (operand.kind == KEEL_OFFER_FILES || operand.kind == KEEL_OFFER_WORDS) {
        printf("            '%s:operand", strstr(topic->command.usage, "...") ? "*" : "");
        print_action(&operand);
        puts("'");
    }
    puts("        )\n    fi");
}

void keel_print_zsh_completion(void) {
    puts("#compdef keel\n"
         "# Completion of keel for zsh, from `keel completion zsh`.\n"
         "_keel() {\n"
         "    local -a menu specifications=('--help[list the flags]')\n"
         "    local depth=1\n"
         "    if ((CURRENT == 2)); then");
    print_menu(false);
    keel_topic topic;
    for (int i = 0; keel_topic_at(i, &topic); i++)
        print_topic(&topic);
    fputs(closing, stdout);
}
