#compdef outboxd
# Completion for outboxd(8). Every word comes from the --help of the binary that is being completed.

local program=${~words[1]}
local -a entries

if (( CURRENT == 2 )); then
    entries=(${(f)"$($program --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
    _describe command entries
    return
fi

local help=$($program $words[2] --help 2>/dev/null)
if [[ $words[CURRENT-1] == (-c|--config) ]]; then
    _files
elif [[ $PREFIX == -* ]]; then
    entries=(${(f)"$(sed -nE 's/^  ....(--[a-z-]+) [^ ]* +/\1:/p' <<<$help)"})
    _describe option entries
elif (( CURRENT == 3 )); then
    # The lower-case words of the usage line are subcommands.
    compadd -- $(sed -n '1s/.*\[OPTION\]\.\.\.//p' <<<$help | grep -oE -- '[[:alpha:]-]+' | grep -E '^[[:lower:]]')
fi
