# Completion for sm4d and sm4ctl, which say themselves what may come next.

function __sm4d_candidates
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l last (commandline --current-token --cut-at-cursor)
    command -q $words[1]; and $words[1] --complete $words[2..] "$last" 2>/dev/null
end

for program in sm4d sm4ctl
    complete --command $program --erase
    complete --command $program --no-files --arguments '(__sm4d_candidates)' \
        --condition '__sm4d_candidates | string length --quiet'
end
