# Makes outboxd.yaml(5) of docs/configuration.md, which a test holds to the option table.

function labelled(heading, cell) {
    return cell ~ /^required/ ? "R" substr(cell, 2) : heading ": " cell
}

# A row of a table becomes a paragraph under its first cell. The last of the others needs no label if it is
# the meaning, or the only one.
function print_row(cells, count,    i, plain) {
    plain = count == 2 || headings[count] == "Meaning"
    print ".TP\n" prose(cells[1])
    if (plain)
        print prose(cells[count])
    for (i = 2; i <= count - plain; i++)
        if (cells[i] != "")
            print (plain || i > 2 ? ".br\n" : "") prose(labelled(headings[i], cells[i]))
}

BEGIN { title("outboxd.yaml", 5, "configuration of the outbox relay") }

/^```/ {
    in_code = !in_code
    print in_code ? ".PP\n.RS 4\n.EX" : ".EE\n.RE"
    next
}
in_code { print escaped($0); next }

/^# / { print ".SH DESCRIPTION"; after_heading = 1; next }
/^## / { print ".SH " escaped(toupper(substr($0, 4))); after_heading = 1; next }
/^### / { print ".SS " prose(substr($0, 5)); after_heading = 1; next }
/^$/ { in_table = in_paragraph = 0; next }

/^\|---/ { next }
/^\|/ {
    gsub(/^\| *| *\|$/, "")
    if (in_table++)
        print_row(cells, split($0, cells, / *\| */))
    else
        split($0, headings, / *\| */)
    after_heading = 0
    next
}

{
    if (!in_paragraph++ && !after_heading)
        print ".PP"
    after_heading = 0
    print prose($0)
}

END { print ".SH SEE ALSO\n.BR outboxd (8)" }
