package git

import (
	"context"
	"regexp"
	"strings"
)

// madeACommit matches the entries that git adds to a reflog when it creates a commit, as opposed to moving to one.
var madeACommit = regexp.MustCompile(`^(commit( \(.*?\))?|cherry-pick|revert|am|` +
	`(rebase|pull)[^:]* \((pick|reword|edit|squash|fixup|continue|merge)\)): |^(merge|pull).*: Merge made by `)

// MadeHere returns the commits that git has created in this checkout, as far as the reflog of its HEAD tells.
func (r Repo) MadeHere(ctx context.Context) (map[string]bool, error) {
	out, err := r.Git.Run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
	made := map[string]bool{}
	for line := range strings.SplitSeq(out, "\n") {
		commit, entry, _ := strings.Cut(line, " ")
		if madeACommit.MatchString(entry) && entry != "cherry-pick: fast-forward" {
			made[commit] = true
		}
	}
	return made, err
}
