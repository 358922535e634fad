#compdef sm4d sm4ctl
# Completion for sm4d and sm4ctl, which say themselves what may come next.

local -a candidates
candidates=(${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
if (($#candidates)); then
  candidates=("${(@)candidates/$'\t'/:}")
  _describe argument candidates
else
  compset -P '--*='
  _files
fi
