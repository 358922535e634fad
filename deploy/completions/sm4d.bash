# shellcheck shell=bash
# Completion for sm4d and sm4ctl, which say themselves what may come next.

_sm4d() {
  mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
}

complete -o default -F _sm4d sm4d sm4ctl
