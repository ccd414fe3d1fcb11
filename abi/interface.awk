# Turns public headers into a C file that defines all they declare, for abidw to read.
#
# `exported` lists the functions that the real library has; only those are defined. Each type and
# each macro gets a variable, since no function mentions a macro, or an enum that fields hold as
# int64_t. The variable of a struct that may grow has the prefix growing_, for appended.awk. Those are
# the structs of options, and the library's own: it returns a pointer to them, or a comment says so;
# unless a comment says that it will never grow.
BEGIN {
    for (i = 1; i < ARGC; i++)
        printf "#include \"%s\"\n", ARGV[i]
}

/^$/ { comment = "" }
/^(\/\*| \*)/ {
    comment = comment substr($0, 3)
    next
}

/^#define KEEL_/ && $2 !~ /_H$/ {
    name = $2
    sub(/\(.*/, "", name)
    print "char macro_" name ";"
    # The versions of keel and of its formats are meant to rise.
    if ($3 ~ /^\(?-?[0-9][^,]*$/ && name == $2 && name !~ /^KEEL_VERSION_|_FORMAT$/)
        printf "enum of_%s { value_of_%s = %s } value_%s;\n", name, name, name, name
}

/^(typedef )?(struct|union|enum) keel_[a-z0-9_]+ \{/ {
    types[++count] = $1 == "typedef" ? $3 : $2
    if (comment ~ /may +add +fields +at +its +end/)
        grows[types[count]] = 1
    if (comment ~ /will +never +grow/)
        fixed[types[count]] = 1
}
/^    uint32_t size, marker;/ { grows[types[count]] = 1 }
/^KEEL_API const keel_[a-z0-9_]+ \*/ { grows[$3] = 1 }
/^typedef / && match($0, /\(\*keel_[a-z0-9_]+/) { types[++count] = substr($0, RSTART + 2, RLENGTH - 2) }

/^KEEL_API/ || declaration != "" {
    declaration = declaration " " $0
    if (!sub(/;.*/, "", declaration))
        next
    sub(/KEEL_PRINTF.*/, "", declaration)
    match(declaration, /keel_[a-z0-9_]+\(/)
    if (index(" " exported " ", " " substr(declaration, RSTART, RLENGTH - 1) " "))
        print declaration " {}"
    declaration = ""
}

END {
    for (i = 1; i <= count; i++)
        printf "%s *%s_%s;\n", types[i], types[i] in grows && !(types[i] in fixed) ? "growing" : "type", types[i]
}
