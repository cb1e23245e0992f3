# Bash completion for ulna. Commands and flags come from its own help; other words are file names.
_ulna() {
    local word=${COMP_WORDS[COMP_CWORD]} choices=""
    if [ "$COMP_CWORD" = 1 ]; then
        choices="$("$1" --help | sed -n 's/^  \([a-z]*\) .*/\1/p') --help --version"
    elif [ "$3" = --precision ]; then
        choices="fp32 fp16 bf16"
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  .... *\(--[a-z-]*\).*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _ulna ulna
