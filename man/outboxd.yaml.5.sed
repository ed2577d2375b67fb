# Fits docs/configuration.md to a manual page, in which a table of four columns would be too wide.
1s/.*/# NAME\n\noutboxd.yaml - configuration of the outbox relay\n\n# DESCRIPTION/
/^\| Key \| Default \|/,/^$/ {
    /^\|( Key |---)/d
    s/^\| (.*) \| (.*) \| (.*) \| (.*) \|$/\1\n: \4 Default: \2. Range: \3.\n/
    s/ (Default|Range): \.//g
    s/Default: required/Required/
}
$s/$/\n\n# SEE ALSO\n\n**outboxd**(8)/
