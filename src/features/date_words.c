#include "features/date_words.h"

#include <string.h>

enum {
    SHORTEST_MONTH = 3,
    SHORTEST_WEEKDAY = 2
};

/* English, German, French, Spanish, Italian, Portuguese, Dutch, the Scandinavian languages, Polish
 * and Russian. A name that starts another is left out, and each has a space after it. */
static const char *const months[] = {
    "january januari jänner janvier enero gennaio janeiro stycznia styczeń января январь ",
    "february februari février fevrier febrero febbraio fevereiro lutego luty февраля февраль ",
    "march märz maerz mrz mär mars marzo março marco maart mrt marts marca marzec марта ",
    "april aprile avril abril kwietnia kwiecień апреля апрель ",
    "may mayo maggio maio mei maja мая май ",
    "june junio juin giugno junho czerwca czerwiec июня июнь ",
    "july julio juillet luglio julho lipca lipiec июля июль ",
    "august augustus augusti août aout agosto sierpnia sierpień августа ",
    "september septembre septiembre settembre setembro września wrzesień сентября сентябрь ",
    "october oktober octobre octubre ottobre outubro października октября октябрь ",
    "november novembre noviembre novembro listopada ноября ноябрь ",
    ("december dezember décembre decembre diciembre dicembre dezembro desember grudnia grudzień "
     "декабря декабрь ")};

static const char weekdays[] =
    "monday tuesday wednesday thursday friday saturday sunday "
    "montag dienstag mittwoch donnerstag freitag samstag sonntag "
    "lundi mardi mercredi jeudi vendredi samedi dimanche "
    "lunes martes miércoles jueves viernes sábado domingo "
    "lunedì martedì mercoledì giovedì venerdì sabato domenica "
    "segunda terça quarta quinta sexta "
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag "
    "mandag måndag tirsdag tisdag onsdag torsdag fredag lørdag lördag søndag söndag "
    "poniedziałek wtorek środa czwartek piątek sobota niedziela "
    "понедельник вторник среда четверг пятница суббота воскресенье ";

static const char fillers[] = "st nd rd th at of the er º de del feira den um uhr à le r г года ";

/* Whether one of the names starts with the word; or with `whole`, is the word. */
static bool lists(const char *names, const char *word, bool whole) {
    size_t length = strlen(word);
    for (const char *at = names; (at = strstr(at, word)); at++)
        if ((at == names || at[-1] == ' ') && (!whole || at[length] == ' '))
            return true;
    return false;
}

int keel_month_named(const char *word) {
    size_t length = strlen(word);
    if (length < SHORTEST_MONTH)
        return 0;
    for (int month = 1; month <= 12; month++)
        if (*word == *months[month - 1] && strncmp(word, months[month - 1], length) == 0)
            return month;
    int found = 0;
    for (int month = 1; month <= 12; month++) {
        if (!lists(months[month - 1], word, false))
            continue;
        if (found)
            return 0;
        found = month;
    }
    return found;
}

bool keel_is_weekday_name(const char *word) {
    return (strlen(word) >= SHORTEST_WEEKDAY && lists(weekdays, word, false)) ||
           strstr(word, "星期") || strstr(word, "曜") || strstr(word, "요");
}

bool keel_is_date_filler(const char *word) {
    return lists(fillers, word, true);
}
