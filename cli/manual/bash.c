/* Completion for bash. It works without the bash-completion package, but for what follows "--". */
#include "choosing.h"
#include "manual/shells.h"
#include "manual/topics.h"

#include <stdio.h>

/* Bash splits --flag=value into three words. */
static const char opening[] = "# Completion of keel for bash, from `keel completion bash`.\n"
                              "_keel() {\n"
                              "    local word=$2 flag=$3 flags=--help operand='' value='?' place\n"
                              "    [[ $word != = ]] || word=\n"
                              "    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
                              "    local path=\" ${COMP_WORDS[*]:1:COMP_CWORD-1} \"\n";

static const char closing[] =
    "    COMPREPLY=()\n"
    "    if [[ $operand == '<command>' ]]; then\n"
    "        operand=--\n"
    "        for ((place = 2; place < COMP_CWORD; place++)); do\n"
    "            [[ ${COMP_WORDS[place]} == -- ]] || continue\n"
    "            if declare -F _command_offset >/dev/null; then\n"
    "                _command_offset $((place + 1))\n"
    "            else\n"
    "                compopt -o default\n"
    "            fi\n"
    "            return\n"
    "        done\n"
    "    fi\n"
    "    if [[ $value == '?' ]]; then\n"
    "        value=$operand\n"
    "        [[ $word != -* && -n $operand ]] || value=$flags\n"
    "    fi\n"
    "    if [[ $value == '<files>' ]]; then\n"
    "        compopt -o default\n"
    "    else\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$value\" -- \"$word\")\n"
    "    fi\n"
    "}\n"
    "complete -F _keel keel\n";

static const char *text_of(const keel_offer *offer) {
    return offer->kind == KEEL_OFFER_FILES     ? "<files>"
           : offer->kind == KEEL_OFFER_COMMAND ? "<command>"
                                               : offer->words;
}

static void print_words(bool of_recipes) {
    keel_topic topic;
    fputs("operand='", stdout);
    for (int i = 0; keel_topic_at(i, &topic); i++)
        if ((topic.parent != NULL) == of_recipes)
            printf(" %s", topic.word);
    putchar('\'');
}

static void print_flags(const keel_flag *flags) {
    fputs("        flags+='", stdout);
    for (const keel_flag *flag = flags; flag && flag->name; flag++)
        printf(" %s", flag->name);
    puts("'");
    for (const keel_flag *flag = flags; flag && flag->name; flag++) {
        keel_offer value = keel_offer_for_flag(flag);
        if (flag->value)
            printf("        [[ $flag != %s ]] || value='%s'\n", flag->name, text_of(&value));
    }
    puts("    fi");
}

static void print_topic(const keel_topic *topic) {
    keel_offer operand = keel_offer_for_operand(topic);
    printf("    if [[ $path == ' %s%s%s '* ]]; then\n        operand='%s'\n",
           topic->parent ? topic->parent : "", topic->parent ? " " : "", topic->word,
           text_of(&operand));
    print_flags(topic->command.flags);
    if (topic->has_recipes) {
        printf("    if [[ $path == ' %s ' || $path == ' %s -'* ]]; then\n", topic->word,
               topic->word);
        print_flags(keel_flags_of_choices());
        printf("    [[ $path != ' %s ' ]] || ", topic->word);
        print_words(true);
        putchar('\n');
    }
}

void keel_print_bash_completion(void) {
    printf("%s    ((COMP_CWORD > 1)) || flags+=' --version' ", opening);
    print_words(false);
    putchar('\n');
    keel_topic topic;
    for (int i = 0; keel_topic_at(i, &topic); i++)
        print_topic(&topic);
    fputs(closing, stdout);
}
