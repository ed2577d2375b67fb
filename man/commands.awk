# Makes outboxd(8) of its template, with the commands and options that the binary's --help gives.

function read_help(arguments, lines,    command, count, line) {
    command = outboxd " " arguments " --help"
    while ((command | getline line) > 0)
        lines[++count] = line
    if (close(command) != 0 || !count)
        exit 1
    return count
}

function is_option(line) {
    return line ~ /^  (-[a-zA-Z],|   ) --/
}

# One space follows the option's name, and then its argument if it takes one.
function print_option(line,    names, argument) {
    match(line, /--[^ ]+ /)
    names = substr(line, 1, RSTART + RLENGTH - 2)
    line = substr(line, RSTART + RLENGTH)
    match(line, /^[^ ]*/)
    argument = substr(line, 1, RLENGTH)
    line = substr(line, RLENGTH + 1)
    sub(/^ +/, "", names)
    sub(/^ +/, "", line)
    print ".TP\n\\fB" escaped(names) "\\fR" (argument ? " \\fI" escaped(argument) "\\fR" : "")
    print escaped(line) "."
}

function print_command(name,    lines, count, i, usage) {
    count = read_help(name, lines)
    usage = lines[1]
    gsub(/^Usage: |\[OPTION\]\.\.\. /, "", usage)
    sub(/ +$/, "", usage)
    print ".SS " escaped(usage)
    for (i = 2; i <= count && lines[i] != "Options:"; i++)
        if (lines[i] != "")
            print escaped(lines[i])
    for (; i <= count; i++)
        if (is_option(lines[i]) && !(lines[i] in common))
            print_option(lines[i])
}

BEGIN {
    title("outboxd", 8, "deliver the rows of PostgreSQL outbox tables to Kafka")
    help_count = read_help("", help)
    for (n = 1; n <= help_count; n++)
        if (is_option(help[n]))
            common[help[n]] = 1
}

/^@(COMMANDS|OPTIONS)@$/ {
    for (n = 1; n <= help_count; n++) {
        if ($0 == "@OPTIONS@" && is_option(help[n]))
            print_option(help[n])
        if ($0 == "@COMMANDS@" && match(help[n], /^  [a-z]+/))
            print_command(substr(help[n], 3, RLENGTH - 2))
    }
    next
}

{ print }
