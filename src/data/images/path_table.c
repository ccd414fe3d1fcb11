#include "data/images/path_table.h"

#include "base/integer.h"
#include "base/number.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    MOST_TRIED = 32,
    /* Each of these is looked for under each ending, in each folder beside the table. */
    BARE_NAMES_TRIED = 3,
    MOST_BARE_COLUMNS = 3
};

/* Some of a column's cells, from all over it. */
typedef struct tried_names {
    int64_t count;
    const char *names[MOST_TRIED];
} tried_names;

bool keel_names_pictures(keel_context *context, const char *path) {
    keel_memory *memory = keel_context_memory(context);
    if (keel_finds_folder(memory, path) || (keel_has_image_name(path) && keel_finds(memory, path)))
        return true;
    keel_data_kind kind =
        keel_finds(memory, path) ? keel_kind_of_data(context, path) : KEEL_DATA_TABLE;
    /* It starts as an npz does. The reader of tables says what to do with it. */
    if (keel_has_ending(path, ".zip"))
        return false;
    if (kind == KEEL_DATA_ARRAYS || kind == KEEL_DATA_IDX)
        return KEEL_BAD_DATA(memory,
                             "%s: is arrays, but a pretrained model takes " KEEL_IMAGE_FORMATS
                             " files. `keel train cnn` takes arrays.",
                             path);
    return kind == KEEL_DATA_IMAGES;
}

static bool is_file(const keel_memory *memory, const keel_path *path) {
    return keel_look_up(memory, path->text).kind == KEEL_PLAIN_FILE;
}

/* If there is no such file, the path is as the cell has it. "" is the working folder. */
static bool locate_as_spelt(const keel_memory *memory, const char *folder, const char *name,
                            keel_path *path) {
    keel_format(path->text, sizeof path->text, "%s",
                *name == '/' || !*folder ? name : KEEL_PATH(folder, name));
    if (is_file(memory, path))
        return true;
    keel_path other = *path;
    for (char *at = other.text; (at = strchr(at, '\\'));)
        *at = '/';
    size_t length = strlen(other.text);
    bool is_found = is_file(memory, &other);
    for (const char *const *ending = keel_image_endings;
         !is_found && *ending && !keel_has_image_name(name); ending++) {
        keel_format(other.text + length, sizeof other.text - length, "%s", *ending);
        is_found = is_file(memory, &other);
    }
    if (is_found)
        *path = other;
    return is_found;
}

/* macOS has kept é as two characters, in a file's name and in lists of those. */
static bool locate(const keel_memory *memory, const char *folder, const char *name,
                   keel_path *path) {
    static utf8proc_uint8_t *(*const forms[])(const utf8proc_uint8_t *) = {utf8proc_NFC,
                                                                           utf8proc_NFD};
    bool is_found = locate_as_spelt(memory, folder, name, path);
    for (int i = 0; i < KEEL_COUNT(forms) && !is_found && strlen(name) < PATH_MAX; i++) {
        char *spelt = (char *)forms[i]((const utf8proc_uint8_t *)name);
        keel_path other;
        is_found =
            spelt && strcmp(spelt, name) != 0 && locate_as_spelt(memory, folder, spelt, &other);
        if (is_found)
            *path = other;
        free(spelt);
    }
    return is_found;
}

static int64_t count_found(const keel_memory *memory, const char *folder,
                           const tried_names *tried) {
    int64_t found = 0;
    keel_path path;
    for (int64_t i = 0; i < tried->count; i++)
        found += *tried->names[i] && locate(memory, folder, tried->names[i], &path);
    return found;
}

static bool name_one_split(const char *first, const char *second) {
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++)
        if (keel_names_split(first, split) && keel_names_split(second, split))
            return true;
    return false;
}

/* Where train/1.jpg and test/1.jpg are both there, train.csv means the first. */
static int64_t search_subfolders(keel_memory *memory, const char *table, const tried_names *tried,
                                 keel_path folders[2]) {
    keel_path beside = keel_folder_of(table);
    keel_vocabulary names = {0};
    int64_t best = 0, ties = 0;
    keel_list_subfolders(memory, beside.text, &names);
    for (int64_t i = 0; i < keel_vocabulary_count(&names); i++) {
        const char *name = keel_vocabulary_text(&names, i);
        keel_path folder = keel_join_path(beside.text, name);
        int64_t score = count_found(memory, folder.text, tried);
        score += score > 0 && name_one_split(name, keel_name_of(table)) ? MOST_TRIED : 0;
        ties = score > best ? 0 : ties;
        best = keel_larger(best, score);
        if (score > 0 && score == best && ties < 2)
            folders[ties++] = folder;
    }
    keel_vocabulary_free(memory, &names);
    return ties;
}

/* Returns how many folders suit the names best: 0, 1 or 2. */
static int64_t find_folders(keel_memory *memory, const char *table, const tried_names *tried,
                            keel_path folders[2]) {
    folders[0] = strchr(table, '/') ? keel_folder_of(table) : (keel_path){""};
    if (count_found(memory, folders[0].text, tried) > 0)
        return 1;
    folders[0] = (keel_path){""};
    if (count_found(memory, "", tried) > 0)
        return 1;
    return keel_look_up(memory, table).kind == KEEL_STREAM
               ? 0
               : search_subfolders(memory, table, tried, folders);
}

/* Returns how many of them have a picture's ending. */
static int64_t try_column(const keel_survey *survey, int64_t column, int64_t most,
                          tried_names *tried) {
    int64_t rows = survey->cells->rows.count - survey->first_row, named = 0;
    tried->count = keel_smaller(rows, most);
    for (int64_t i = 0; i < tried->count; i++) {
        tried->names[i] =
            keel_sample_cell(survey->cells, survey->first_row + i * rows / tried->count, column);
        named += keel_has_image_name(tried->names[i]);
    }
    return named;
}

static bool has_bare_names(const keel_survey *survey, int64_t column) {
    tried_names tried;
    keel_path folders[2], path;
    try_column(survey, column, BARE_NAMES_TRIED, &tried);
    bool has = find_folders(survey->memory, survey->path, &tried, folders) > 0;
    for (int64_t i = 0; has && i < tried.count; i++)
        has = locate(survey->memory, folders[0].text, tried.names[i], &path) &&
              keel_has_image_name(path.text);
    return has;
}

keel_picture_column keel_find_picture_column(const keel_survey *survey) {
    keel_picture_column found = {.index = -1};
    for (int64_t column = 0, bare = 0; column < survey->layout->width && !found.are_found;
         column++) {
        const keel_column_survey *cells = &survey->columns[column];
        tried_names tried;
        keel_path folders[2];
        if (column == survey->target || cells->is_ignored)
            continue;
        int64_t named = try_column(survey, column, MOST_TRIED, &tried);
        if (2 * named > tried.count)
            found = (keel_picture_column){
                column, find_folders(survey->memory, survey->path, &tried, folders) > 0};
        else if (2 * cells->distinct > cells->filled && bare++ < MOST_BARE_COLUMNS &&
                 has_bare_names(survey, column))
            found = (keel_picture_column){column, true};
    }
    return found;
}

/* Names with a picture's ending go before bare ones, and those that are found before the others. A
 * label such as 3 may be a picture's bare name too, but it recurs. */
static int rank_column(const keel_survey *survey, int64_t column) {
    tried_names tried;
    int64_t named = try_column(survey, column, MOST_TRIED, &tried);
    const keel_column_survey *cells = &survey->columns[column];
    bool has_endings = 2 * named > tried.count;
    keel_path folders[2];
    if (column == survey->target || cells->is_ignored ||
        (named == 0 && 2 * cells->distinct <= cells->filled))
        return 0;
    return has_endings + 2 * (find_folders(survey->memory, survey->path, &tried, folders) > 0);
}

bool keel_choose_paths(keel_survey *survey, const char *named) {
    const keel_layout *layout = survey->layout;
    int64_t chosen = named ? keel_need_column(layout, survey->path, "--paths", named) : -1,
            rival = -1;
    int best = 0;
    for (int64_t column = 0; !named && column < layout->width; column++) {
        int rank = rank_column(survey, column);
        if (rank > best) {
            best = rank;
            chosen = column;
            rival = -1;
        } else if (rank > 0 && rank == best) {
            rival = column;
        }
    }
    if (chosen < 0)
        return KEEL_BAD_DATA(survey->memory,
                             "%s: is read as a table, but no column names " KEEL_IMAGE_FORMATS
                             " files",
                             survey->path);
    if (rival >= 0)
        return KEEL_BAD_DATA(
            survey->memory,
            "%s: the pictures could be \"%.100s\" or \"%.100s\". Name one with --paths.",
            survey->path, layout->names[chosen], layout->names[rival]);
    if (chosen == survey->target)
        return KEEL_BAD_DATA(survey->memory, "%s: --paths names column \"%s\", which is the target",
                             survey->path, layout->names[chosen]);
    survey->inputs[survey->input_count++] = chosen;
    return keel_sound(survey->memory);
}

bool keel_add_named_pictures(keel_picture_stream *stream, const char *table,
                             const keel_labelled_rows *rows, int64_t first) {
    keel_memory *memory = stream->memory;
    int64_t count = rows->rows.count - first;
    tried_names tried = {.count = keel_smaller(count, MOST_TRIED)};
    for (int64_t row = first; row < rows->rows.count; row++)
        if (!*keel_input_of(rows, row, 0))
            return KEEL_BAD_DATA(memory, "%s: the row names no picture",
                                 keel_place_of_row(rows, row).text);
    for (int64_t i = 0; i < tried.count; i++)
        tried.names[i] = keel_input_of(rows, first + i * count / tried.count, 0);
    keel_path folders[2], path;
    int64_t found = find_folders(memory, table, &tried, folders);
    if (found == 0)
        return KEEL_BAD_DATA(memory,
                             "%s: its pictures, such as \"%.300s\", are not in the table's folder, "
                             "a subfolder of that, or the working folder",
                             table, tried.count > 0 ? tried.names[0] : "");
    if (found > 1)
        return KEEL_BAD_DATA(memory,
                             "%s: its pictures could be those in %s or in %s. Put the folder "
                             "before each name, or move the table into it.",
                             table, folders[0].text, folders[1].text);
    for (int64_t row = first; row < rows->rows.count && keel_sound(memory); row++) {
        locate(memory, folders[0].text, keel_input_of(rows, row, 0), &path);
        keel_add_picture_row(stream, path.text);
    }
    return keel_sound(memory);
}
