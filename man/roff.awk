# Turns a line of text, with Markdown's inline marks, into roff.

function escaped(text,    parts, count, i) {
    count = split(text, parts, /\\/)
    text = parts[1]
    for (i = 2; i <= count; i++)
        text = text "\\e" parts[i]
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return text ~ /^\./ ? "\\&" text : text
}

function bold_between(mark, text,    parts, count, i) {
    count = split(text, parts, mark)
    text = parts[1]
    for (i = 2; i <= count; i++)
        text = text (i % 2 ? "\\fR" : "\\fB") parts[i]
    return text
}

function without_links(text,    label) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        label = substr(text, RSTART + 1, RLENGTH)
        text = substr(text, 1, RSTART - 1) substr(label, 1, index(label, "](") - 1) substr(text, RSTART + RLENGTH)
    }
    return text
}

function prose(text) {
    return bold_between("[*][*]", bold_between("`", escaped(without_links(text))))
}

function title(name, section, summary) {
    printf ".nr HY 0\n.TH %s %d \"\" \"outboxd %s\"\n.ad l\n", toupper(name), section, version
    printf ".SH NAME\n%s \\- %s\n", name, summary
}
