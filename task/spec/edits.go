package spec

import (
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// An edit is one difference between two versions of a task's phases.
type edit struct {
	description string
	// loosens is set unless the edit is known to ask no less of the work.
	loosens bool
}

// Edits lists the differences between two versions of a definition.
type Edits []edit

// add appends an edit if changed is set. A person decides from the description, so values in it are never shortened.
func (e *Edits) add(changed, loosens bool, format string, args ...any) {
	if changed {
		*e = append(*e, edit{text.Printable(fmt.Sprintf(format, args...)), loosens})
	}
}

// Descriptions returns one line for each edit.
func (e Edits) Descriptions() []string {
	all := make([]string, len(e))
	for i, one := range e {
		all[i] = one.description
	}
	return all
}

// Loosening returns one line for each edit that may ask less of the work, and so needs a person.
func (e Edits) Loosening() []string {
	return slices.DeleteFunc(slices.Clone(e), func(one edit) bool { return !one.loosens }).Descriptions()
}

// TaskEdits compares the parts of two definitions that belong to the whole task: its checks, its description and its
// final gate.
func TaskEdits(was, now Definition) Edits {
	e := checkEdits(was.Verification, now.Verification)
	for i := range e {
		e[i].description = "the task's verification: " + e[i].description
	}
	e.add(was.Description != now.Description, false, "the task's description changes")
	// A person who approves the last step takes that for the end of the work, so no step may follow it without a gate.
	if last, next := LastStep(was.Phases), LastStep(now.Phases); last.Gate != nil {
		stays := slices.ContainsFunc(Flatten(now.Phases), func(s PhaseStep) bool { return s.ID == last.ID })
		e.add(stays && next.ID != last.ID && next.Gate == nil, true,
			"step %s would end the task, after its final gate %s and with no gate of its own", next.ID, last.Gate.ID)
	}
	return e
}

// PhaseEdits compares the phases themselves, and not their steps.
func PhaseEdits(before, after []Phase) Edits {
	var e Edits
	for _, was := range before {
		i := slices.IndexFunc(after, func(p Phase) bool { return p.ID == was.ID })
		e.add(i < 0 && len(was.Steps) == 0, false, "empty phase %s is removed", was.ID)
		e.add(i >= 0 && after[i].Name != was.Name, false, "phase %s is renamed", was.ID)
	}
	return e
}

// EditsByID compares two lists of unfinished steps, and pairs the steps by id. Each list starts with the current step.
func EditsByID(before, after []PhaseStep) Edits {
	var e Edits
	places := make(map[string]int, len(after))
	for i, s := range after {
		places[s.ID] = i
	}
	latest := -1
	for i, was := range before {
		place, kept := places[was.ID]
		if !kept {
			e.add(true, true, "step %s is removed", was.ID)
			continue
		}
		delete(places, was.ID)
		e.add(i == 0 && place > 0, true, "step %s is put off until after %s", was.ID, after[0].ID)
		e.add(place < latest, true, "step %s is moved ahead of others", was.ID)
		e.add(after[place].PhaseID != was.PhaseID, true, "step %s is moved to phase %s", was.ID, after[place].PhaseID)
		latest = max(latest, place)
		e = append(e, StepEdits(was.Step, after[place].Step)...)
	}
	for _, s := range after {
		_, added := places[s.ID]
		e.add(added, false, "step %s is added", s.ID)
	}
	return e
}

// EditsByPlace is [EditsByID] for steps whose ids may be invalid or repeated. It pairs the steps by their place in the
// list.
func EditsByPlace(before, after []PhaseStep) Edits {
	var e Edits
	for i, was := range before {
		if i >= len(after) {
			e.add(true, true, "step %s is removed", was.ID)
			continue
		}
		e.add(was.ID != after[i].ID, false, "step %q becomes %s", was.ID, after[i].ID)
		was.ID = after[i].ID
		if was.Gate != nil && after[i].Gate != nil {
			was.Gate = &Gate{ID: after[i].Gate.ID, Question: was.Gate.Question, Choices: was.Gate.Choices}
		}
		if was.Methodology.Validate() != nil {
			was.Methodology = after[i].Methodology
		}
		e = append(e, StepEdits(was.Step, after[i].Step)...)
	}
	for _, s := range after[min(len(before), len(after)):] {
		e.add(true, false, "step %s is added", s.ID)
	}
	return e
}

// StepEdits compares two versions of one step.
func StepEdits(was, now Step) Edits {
	var e Edits
	e.add(was.Name != now.Name, false, "its name changes")
	e.add(was.Description != now.Description, false, "its description changes")

	switch {
	case SameGate(was.Gate, now.Gate):
	case was.Gate == nil:
		e.add(true, false, "gate %s is added", now.Gate.ID)
	case now.Gate == nil:
		e.add(true, true, "gate %s is removed", was.Gate.ID)
	default:
		e.add(true, true, "gate %s becomes %s, asking %q with choices %q", was.Gate.ID, now.Gate.ID, now.Gate.Question, now.Gate.Choices)
	}

	m, n := was.Methodology, now.Methodology
	e.add(m.Kind() != n.Kind(), true, "method %s becomes %s", m.Kind(), n.Kind())
	e.add(m.Config.TestFirst != n.Config.TestFirst, m.Config.TestFirst, "test_first becomes %t", n.Config.TestFirst)
	e.add(m.MinOptions() != n.MinOptions(), n.MinOptions() < m.MinOptions(), "min_options %d becomes %d", m.MinOptions(), n.MinOptions())
	from, to := m.Config.CoverageThreshold, n.Config.CoverageThreshold
	e.add(from != to, to < from, "coverage_threshold %g becomes %g", from, to)

	e = append(e, checkEdits(was.Verification, now.Verification)...)
	for i := range e {
		e[i].description = "step " + was.ID + ": " + e[i].description
	}
	return e
}

func checkEdits(was, now Verification) Edits {
	var e Edits
	hadChecks := len(was.Commands) > 0
	onlyAdds := isSubsequence(was.Commands, now.Commands)
	if len(was.Protect) > 0 {
		// A command that runs first could swap a protected file for the length of the run.
		onlyAdds = onlyAdds && slices.Equal(was.Commands, now.Commands[:len(was.Commands)])
	}
	e.add(!slices.Equal(was.Commands, now.Commands), !onlyAdds, "commands %q become %q", was.Commands, now.Commands)
	e.add(hadChecks && len(now.Commands) > 0 && was.Required() != now.Required(), was.Required(), "must_pass becomes %t", now.Required())
	e.add(was.Dir != now.Dir, hadChecks, "cwd %q becomes %q", was.Dir, now.Dir)
	e.add(was.Timeout() != now.Timeout(), hadChecks && now.Timeout() < was.Timeout(), "timeout %s becomes %s", was.Timeout(), now.Timeout())
	e.add(!slices.Equal(was.Setup, now.Setup), hadChecks, "setup %q becomes %q", was.Setup, now.Setup)
	dropsGlob := slices.ContainsFunc(was.Protect, func(glob string) bool { return !slices.Contains(now.Protect, glob) })
	e.add(!slices.Equal(was.Protect, now.Protect), dropsGlob, "protect %q becomes %q", was.Protect, now.Protect)
	return e
}

// SameChecks reports whether a and b ask the same of the work.
func SameChecks(a, b Verification) bool { return len(checkEdits(a, b)) == 0 }

// SameGate reports whether two gates are equal. Either may be nil.
func SameGate(a, b *Gate) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ID == b.ID && a.Question == b.Question && slices.Equal(a.Choices, b.Choices)
}

// isSubsequence reports whether whole holds all of part, in order.
func isSubsequence(part, whole []string) bool {
	for _, s := range whole {
		if len(part) > 0 && part[0] == s {
			part = part[1:]
		}
	}
	return len(part) == 0
}
