/* Completion for fish. */
#include "choosing.h"
#include "manual/shells.h"
#include "manual/topics.h"

#include <stdio.h>
#include <string.h>

static const char opening[] =
    "# Completion of keel for fish, from `keel completion fish`.\n"
    "function __keel_after\n"
    "    set -l words (commandline -opc)\n"
    "    test \"$words[2..]\" = \"$argv\"\n"
    "end\n"
    "function __keel_within\n"
    "    set -l words (commandline -opc)\n"
    "    not contains -- -- $words; and string match -q -- \"$argv *\" \"$words[2..] \"\n"
    "end\n"
    "function __keel_without_recipe\n"
    "    set -l words (commandline -opc)\n"
    "    string match -qr -- '^train( -|$)' \"$words[2..]\"\n"
    "end\n"
    "function __keel_inner_command\n"
    "    set -l words (commandline -opc)\n"
    "    set -l place (contains -i -- -- $words); or return\n"
    "    set -e words[1..$place]\n"
    "    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct) | string "
    "collect -a)\n"
    "end\n"
    "complete -c keel -f\n"
    "complete -c keel -n 'not contains -- -- (commandline -opc)' -l help -d 'list the flags'\n"
    "complete -c keel -n __keel_after -l version -d 'name the version'\n";

static void print_description(const char *text) {
    fputs(" -d '", stdout);
    for (; *text; text++)
        printf("%s%c", strchr("'\\", *text) ? "\\" : "", *text);
    puts("'");
}

static void print_condition(const keel_topic *topic) {
    printf("complete -c keel -n '__keel_within %s%s%s'", topic->parent ? topic->parent : "",
           topic->parent ? " " : "", topic->word);
}

static void print_offer(const keel_offer *offer) {
    if (offer->kind == KEEL_OFFER_WORDS)
        printf(" -f -a '%s'", offer->words);
    else
        fputs(offer->kind == KEEL_OFFER_FILES ? " -F" : " -f", stdout);
}

static void print_flag(const keel_flag *flag) {
    printf(" -l %s", flag->name + strlen("--"));
    if (flag->value) {
        keel_offer value = keel_offer_for_flag(flag);
        fputs(" -r", stdout);
        print_offer(&value);
    }
    print_description(flag->help);
}

static void print_topic(const keel_topic *topic) {
    printf("complete -c keel -n '__keel_after %s' -a %s", topic->parent ? topic->parent : "",
           topic->word);
    print_description(topic->summary);
    for (const keel_flag *flag = topic->command.flags; flag && flag->name; flag++) {
        print_condition(topic);
        print_flag(flag);
    }
    for (const keel_flag *flag = keel_flags_of_choices(); topic->has_recipes && flag->name;
         flag++) {
        fputs("complete -c keel -n __keel_without_recipe", stdout);
        print_flag(flag);
    }
    keel_offer operand = keel_offer_for_operand(topic);
    if (operand.kind == KEEL_OFFER_COMMAND) {
        printf("complete -c keel -n 'contains -- %s (commandline -opc)[2]' "
               "-a '(__keel_inner_command)'\n",
               topic->word);
    } else if (operand.kind != KEEL_OFFER_NOTHING) {
        print_condition(topic);
        print_offer(&operand);
        putchar('\n');
    }
}

void keel_print_fish_completion(void) {
    fputs(opening, stdout);
    keel_topic topic;
    for (int i = 0; keel_topic_at(i, &topic); i++)
        print_topic(&topic);
}
