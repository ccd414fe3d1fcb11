#include "manual/topics.h"

#include "commands.h"

#include <stdio.h>
#include <string.h>

static keel_topic topic_of_recipe(const keel_recipe *recipe, const char *parent) {
    keel_topic topic = {.word = recipe->name,
                        .parent = parent,
                        .command = {.usage = recipe->needs_data ? "--data PATH [flags]" : "[flags]",
                                    .summary = recipe->summary,
                                    .example = recipe->example,
                                    .flags = recipe->flags}};
    snprintf(topic.summary, sizeof topic.summary, "%.*s", (int)strcspn(recipe->summary, "\n"),
             recipe->summary);
    return topic;
}

bool keel_topic_at(int index, keel_topic *topic) {
    for (const keel_subcommand *command = keel_subcommands; command->name; command++) {
        bool has_recipes = command->define == keel_train_command;
        if (index-- == 0) {
            *topic = (keel_topic){.word = command->name,
                                  .has_recipes = has_recipes,
                                  .command = keel_command_of(command)};
            snprintf(topic->summary, sizeof topic->summary, "%s", command->summary);
            return true;
        }
        keel_recipe recipe;
        for (int i = 0; has_recipes && keel_recipe_at(i, &recipe); i++) {
            if (index-- == 0) {
                *topic = topic_of_recipe(&recipe, command->name);
                return true;
            }
        }
    }
    return false;
}

static bool names_file(const char *placeholder) {
    static const char *const names[] = {"FILE", "PATH", "RUN", "MODEL", "FOLDER"};
    for (int i = 0; i < COUNT(names); i++)
        if (strncmp(placeholder, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* Takes the words between bars, up to the first space. */
static keel_offer offer_choices(const char *choices) {
    keel_offer offer = {KEEL_OFFER_WORDS};
    snprintf(offer.words, sizeof offer.words, "%.*s", (int)strcspn(choices, " "), choices);
    for (char *bar = strchr(offer.words, '|'); bar; bar = strchr(bar, '|'))
        *bar = ' ';
    return offer;
}

keel_offer keel_offer_for_flag(const keel_flag *flag) {
    if (flag->kind == KEEL_FLAG_CHOICE)
        return offer_choices(flag->value);
    /* It is no choice, because a number may follow. */
    if (strcmp(flag->name, "--device") == 0)
        return offer_choices("cpu|cuda|opencl");
    return (keel_offer){flag->value && names_file(flag->value) ? KEEL_OFFER_FILES
                                                               : KEEL_OFFER_NOTHING};
}

keel_offer keel_offer_for_operand(const keel_topic *topic) {
    const char *usage = topic->command.usage;
    if (strstr(usage, "-- COMMAND"))
        return (keel_offer){KEEL_OFFER_COMMAND};
    if (names_file(usage))
        return (keel_offer){KEEL_OFFER_FILES};
    return usage[strcspn(usage, "| ")] == '|' ? offer_choices(usage)
                                              : (keel_offer){KEEL_OFFER_NOTHING};
}
