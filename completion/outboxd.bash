# shellcheck shell=bash
# Completion for outboxd(8). Every word comes from the --help of the binary that is being completed.

_outboxd() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3
    local commands command='' help word words
    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ -z $command && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]] && command=$word
    done
    help=$("$program" ${command:+"$command"} --help 2>/dev/null)

    # Bash splits --config=FILE into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    local takes_argument=" $previous(, --[a-z-]+)? ([^ ]+)"
    COMPREPLY=()
    if [[ $previous =~ ^-[a-z-]+$ && $help =~ $takes_argument ]]; then
        [[ ${BASH_REMATCH[2]} == FILE ]] && compopt -o default
        return 0
    elif [[ $current == -* ]]; then
        words=$(sed -nE 's/^  ....(--[a-z-]+) .*/\1/p' <<<"$help")
    elif [[ -z $command ]]; then
        words=$commands
    else
        # The lower-case words of the usage line are subcommands.
        words=$(sed -n '1s/.*\[OPTION\]\.\.\.//p' <<<"$help" | grep -oE -- '[[:alpha:]-]+' | grep -E '^[[:lower:]]')
        for word in $words; do
            [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" $word "* ]] && return 0
        done
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _outboxd outboxd
