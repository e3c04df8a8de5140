# Completes feedd and feedctl. Verbs and flags are read from their --help, and so stay true.

_feedd() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local program=$1 help verbs verb each choices
    # bash takes the = of --flag=value for a word.
    if [[ $word == = ]]; then
        word=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    help=$("${program/#\~/$HOME}" --help 2>/dev/null)
    help=${help//$'\n   '/ } # wrapped lines
    verbs=$(sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$help")
    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        grep -qxFe "$each" <<<"$verbs" && verb=$each && break
    done

    COMPREPLY=()
    if [[ $previous == --io ]]; then
        choices='uring threads'
    elif [[ $previous == --simd ]]; then
        choices='scalar neon avx2 avx512'
    elif [[ $previous == --* && $help =~ "$previous "([A-Z]+) ]]; then
        case ${BASH_REMATCH[1]} in
        DIR) compopt -o dirnames ;;
        FILE) compopt -o default ;;
        esac
        return 0
    elif [[ $word == -* || -z $verbs ]]; then
        # Those that are not another verb's.
        choices=$(sed "/^  $verb /!{/^  [a-z]/d}" <<<"$help" | grep -o -- '--[a-z][a-z-]*')
    elif [[ -z $verb ]]; then
        choices=$verbs
    elif grep -q "^  $verb  *\[\?PATH" <<<"$help"; then
        compopt -o default
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}

complete -F _feedd feedd feedctl
