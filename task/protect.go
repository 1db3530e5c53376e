package task

import (
	"path"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/glob"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// hiddenIgnoreRules stands in a list of files for [Repo.IgnoreRules].
const hiddenIgnoreRules = "(ignore rules outside the commit, such as .git/info/exclude)"

// unapproved returns the changes to protected files that no person has allowed.
func (t Task) unapproved(seen observation) []Change {
	var patterns []glob.Pattern
	for _, protect := range t.Step().Verification.Protect {
		pattern, _ := glob.Compile(protect) // a task with a bad glob is not workable
		patterns = append(patterns, pattern)
	}
	if len(patterns) == 0 || seen.Tree == "" {
		return nil
	}
	changes := slices.Clone(seen.changes)
	// A by-product is not committed, but it was there when the checks ran.
	omitted := setOf(seen.Omitted)
	for _, b := range t.meta.ByProducts {
		if b.StepID == t.StepID && omitted[b.File] {
			changes = append(changes, Change{File: b.File, Kind: Added})
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		return path.Base(c.Path) != ".gitignore" && !slices.ContainsFunc(patterns, func(p glob.Pattern) bool { return p.Match(c.Path) })
	})
	if was := t.meta.Approvals.IgnoreRules; was != "" && was != seen.ignoreRules {
		changes = append(changes, Change{File: File{Path: hiddenIgnoreRules, ID: seen.ignoreRules}, Kind: Modified})
	}
	allowed := setOf(t.meta.Approvals.Allowed)
	return slices.DeleteFunc(changes, func(c Change) bool { return allowed[c.File] })
}

// askProtect brings the protect request into line with the work tree. Other
// content gets a new id, so an answer cannot reach files that it was not about.
func (t Task) askProtect(seen observation, now time.Time) (Task, []Event) {
	changes := t.unapproved(seen)
	if len(changes) == 0 {
		return t.withdraw(RequestProtect), nil
	}
	if request := t.request(RequestProtect); request != nil && sameFiles(request.Changes, changes) {
		return t, nil
	}
	t, events := t.ask(Request{
		Kind:     RequestProtect,
		Question: "Allow the changes to " + text.List(paths(changes), 5) + "?",
		Summary:  summarize(changes),
		Changes:  changes,
	}, now)
	t.meta.Approvals.ProtectTree, t.meta.Approvals.ProtectID = seen.Tree, t.request(RequestProtect).ID
	return t, events
}

func (t Task) allowProtected(request Request, seen observation) (Task, error) {
	if seen.Tree != "" && !sameFiles(request.Changes, t.unapproved(seen)) {
		return t, staleRequest(request.ID)
	}
	for _, change := range request.Changes {
		t.meta.Approvals.Allowed = with(t.meta.Approvals.Allowed, change.File)
	}
	return t, nil
}

func paths(changes []Change) []string {
	names := make([]string, len(changes))
	for i, c := range changes {
		names[i] = c.Path
	}
	return names
}

// added names the files that changes create.
func added(changes []Change) []string {
	return paths(without(changes, func(c Change) bool { return c.Kind != Added }))
}

func sameFiles(a, b []Change) bool {
	return slices.EqualFunc(a, b, func(x, y Change) bool { return x.File == y.File })
}
