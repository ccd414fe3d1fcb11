#include "support/samples.h"

#include "support/command.h"
#include "support/files.h"

void write_bars(const char *name) {
    uint8_t images[129][8][8] = {0}, labels[129];
    uint64_t seed = 1;
    for (int i = 0; i < COUNT(labels); i++) {
        int64_t place = 1 + draw(&seed, 6);
        labels[i] = (uint8_t)(i % 2);
        for (int along = 0; along < 8; along++)
            images[i][i % 2 ? place : along][i % 2 ? along : place] = 255;
    }
    write_text(line_of("%s/x.npy", name), "");
    keel_save_npy(keel_from_data(context, images, KEEL_U8, KEEL_SHAPE(COUNT(labels), 8, 8)),
                  scratch_path(line_of("%s/x.npy", name)));
    keel_save_npy(keel_from_data(context, labels, KEEL_U8, KEEL_SHAPE(COUNT(labels))),
                  scratch_path(line_of("%s/y.npy", name)));
}

void write_counting(const char *name) {
    static const char *const numbers[] = {"one",  "two", "three", "four",
                                          "five", "six", "seven", "eight"};
    FILE *file = fopen(scratch_path(name), "w");
    uint64_t seed = 1;
    for (int line = 0; line < 150; line++)
        for (int64_t i = draw(&seed, 3); i < COUNT(numbers); i++)
            fprintf(file, "%s%c", numbers[i], i + 1 < COUNT(numbers) ? ' ' : '\n');
    fclose(file);
}

void write_stories(const char *name) {
    static const char *const people[] = {"Ann", "Bo", "Cy"}, *const places[] = {"hall", "yard",
                                                                                "shed", "loft"};
    FILE *file = fopen(scratch_path(name), "w");
    uint64_t seed = 1;
    for (int story = 0; story < 500; story++) {
        int64_t first = draw(&seed, 3), asked = draw(&seed, 3), where[3];
        for (int i = 0; i < 3; i++) {
            where[i] = draw(&seed, 4);
            fprintf(file, "%d %s went to the %s.\n", i + 1, people[(first + i) % 3],
                    places[where[i]]);
        }
        fprintf(file, "4 Where is %s? \t%s\t%d\n", people[(first + asked) % 3],
                places[where[asked]], (int)asked + 1);
    }
    fclose(file);
}

void write_tagged(const char *name, int sentences, int longest, int words, int tags) {
    FILE *file = fopen(scratch_path(name), "w");
    uint64_t seed = 1;
    for (int sentence = 0; sentence < sentences; sentence++) {
        for (int64_t left = longest - draw(&seed, longest / 2); left > 0; left--) {
            int word = (int)draw(&seed, words);
            fprintf(file, "w%d_%03d\tT%d\n", word, word % tags, word % tags);
        }
        fputc('\n', file);
    }
    fclose(file);
}
