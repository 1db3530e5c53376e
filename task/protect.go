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
func (t Task) unapproved(v view) []Change {
	var patterns []glob.Pattern
	for _, protect := range t.Step().Verification.Protect {
		pattern, _ := glob.Compile(protect) // a task with a bad glob is not workable
		patterns = append(patterns, pattern)
	}
	if len(patterns) == 0 || v.Tree == "" {
		return nil
	}
	changes := slices.Clone(v.changes)
	// A by-product is not committed, but it was there when the checks ran.
	omitted := setOf(v.Omitted)
	for _, b := range t.books.ByProducts {
		if b.StepID == t.StepID && omitted[b.File] {
			changes = append(changes, Change{File: b.File, Kind: Added})
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		return path.Base(c.Path) != ".gitignore" && !slices.ContainsFunc(patterns, func(p glob.Pattern) bool { return p.Match(c.Path) })
	})
	if was := t.books.Guard.IgnoreRules; was != "" && was != v.ignoreRules {
		changes = append(changes, Change{File: File{Path: hiddenIgnoreRules, ID: v.ignoreRules}, Kind: Modified})
	}
	allowed := setOf(t.books.Guard.Allowed)
	return slices.DeleteFunc(changes, func(c Change) bool { return allowed[c.File] })
}

// askProtect brings the protect request into line with the work tree. Other
// content gets a new id, so an answer cannot reach files that it was not about.
func (t Task) askProtect(v view, now time.Time) (Task, []Event) {
	changes := t.unapproved(v)
	if len(changes) == 0 {
		return t.withdraw(RequestProtect), nil
	}
	if request := t.request(RequestProtect); request != nil && sameFiles(request.Changes, changes) {
		return t, nil
	}
	return t.ask(Request{
		Kind:     RequestProtect,
		Question: "Allow the changes to " + text.List(paths(changes), 5) + "?",
		Summary:  summarize(changes),
		Changes:  changes,
	}, now)
}

func (t Task) allowProtected(request Request, v view) (Task, error) {
	if v.Tree != "" && !sameFiles(request.Changes, t.unapproved(v)) {
		return t, staleRequest(request.ID)
	}
	for _, change := range request.Changes {
		t.books.Guard.Allowed = with(t.books.Guard.Allowed, change.File)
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
