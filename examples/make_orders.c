/* Prints the table of docs/tutorial.md: orders of a shop that does not exist, and whether each
 * arrived late. The same arguments give the same table.
 *
 *     make_orders FIRST LAST > orders.csv */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    FIRST_DAY = 19723, /* 1 January 2024, in days from 1970 */
    DAYS = 731,
    CHOICES = 4
};

typedef struct choice {
    const char *text;
    double risk; /* what it adds to the log-odds of being late */
} choice;

static const choice carriers[CHOICES] = {{"post", 1}, {"van", 0}, {"express", -2}, {"locker", -1}};
static const choice goods[CHOICES] = {
    {"books", 0}, {"shoes", 0}, {"glasses and plates", 0.5}, {"garden furniture", 2}};
static const choice wishes[CHOICES] = {
    {"leave it at the door", -1}, {"ring twice", 0}, {"call first", 0}, {"needs a signature", 2}};

/* SplitMix64, from 0 to below 1. */
static double draw(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return ldexp((double)((bits ^ bits >> 31) >> 11), -53);
}

static const choice *pick(const choice *choices, uint64_t *state) {
    return &choices[(int)(draw(state) * CHOICES)];
}

static void print_order(long number) {
    uint64_t state = (uint64_t)number << 32;
    time_t seconds = (time_t)(FIRST_DAY + (int)(draw(&state) * DAYS)) * 24 * 60 * 60;
    const struct tm *day = gmtime(&seconds);
    const choice *carrier = pick(carriers, &state);
    const choice *item = pick(goods, &state);
    const choice *wish = pick(wishes, &state);
    int flat = 1 + (int)(draw(&state) * 400);
    double distance = 5 * pow(200, draw(&state));

    /* Orders wait over the weekend, and in the rush of December. */
    double risk = -6.5 + carrier->risk + item->risk + wish->risk + 0.7 * log(distance) +
                  (day->tm_wday >= 5 ? 2 : 0) + (day->tm_mon == 11 ? 3 : 0);

    char date[16];
    strftime(date, sizeof date, "%Y-%m-%d", day);
    printf("%ld,%s,%s,", number, date, carrier->text);
    if (draw(&state) > 0.05) /* the others have no distance on record */
        printf("%.1f", distance);
    printf(",\"%s for flat %d, %s\",%s\n", item->text, flat, wish->text,
           draw(&state) < 1 / (1 + exp(-risk)) ? "yes" : "no");
}

int main(int argc, char **argv) {
    long first = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long last = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (first < 1 || last < first) {
        fputs("usage: make_orders FIRST LAST, such as 1 3000\n", stderr);
        return 2;
    }
    puts("order_id,ordered,carrier,distance_km,note,late");
    for (long number = first - 1; number < last;)
        print_order(++number);
    return fflush(stdout) != 0 || ferror(stdout);
}
