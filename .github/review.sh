#!/usr/bin/env bash
# The main step of action.yml, which sets the variables.
set -euo pipefail

# Partial Helm values are read with the chart's own under them.
descheduler() { command descheduler "$1" ${CHART_VALUES:+"--chart-values=$CHART_VALUES"} "${@:2}"; }

descheduler validate "--strict=$STRICT" -o github -- "$POLICY"
[[ -n $PULL_REQUEST && -n $SNAPSHOT$CLUSTER ]] || exit 0

work=$(mktemp -d)
git cat-file -e "$BASE" 2>/dev/null || git fetch --quiet --depth 1 origin "$BASE"
old=$work/old.yaml
# A policy that is new, or that was broken, evicted nothing.
{ git show "$BASE:./$POLICY" >"$old" && descheduler validate "$old"; } &>/dev/null || old=/dev/null
if [[ -n $SNAPSHOT ]]; then cluster=--snapshot=$SNAPSHOT; else cluster=--kubeconfig=$CLUSTER; fi

export MARKER="<!-- descheduler: $POLICY -->"
status=0
descheduler diff "$cluster" -o markdown -- "$old" "$POLICY" >"$work/diff.md" || status=$?
[[ -s $work/diff.md ]] || exit "$status"
# A cycle that fails on paper has already failed the diff, so these only add to what the reviewer sees.
mkdir -p "$PAGES"
descheduler diff "$cluster" -o html -- "$old" "$POLICY" >"$PAGES/diff.html" || true
descheduler simulate "$cluster" -o html -- "$POLICY" >"$PAGES/simulation.html" || true
descheduler simulate "$cluster" -o markdown -- "$POLICY" >"$work/simulation.md" || true
verdict=$(grep -m 1 -E '^(> )?[*]{2}' "$work/simulation.md" || true)
{
    echo "$MARKER"
    cat "$work/diff.md"
    # Only its verdict, so that the comment stays within GitHub's limit. The attached pages have the rest.
    printf '\n%s The run has both in full, as pages, among its artifacts.\n' "$verdict"
} | tee -a "$GITHUB_STEP_SUMMARY" >"$work/comment.md"

post() {
    local issues=repos/$GITHUB_REPOSITORY/issues earlier
    earlier=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq '.[] | select(.body | startswith(env.MARKER)) | .id') || return
    if [[ -n $earlier ]]; then
        gh api --silent -X PATCH "$issues/comments/${earlier%%$'\n'*}" -F "body=@$work/comment.md"
    else
        gh api --silent "$issues/$PULL_REQUEST/comments" -F "body=@$work/comment.md"
    fi
}
# A pull request from a fork has a read-only token.
post || echo "::warning::The comment could not be posted; the diff is in the job's summary."
exit "$status"
