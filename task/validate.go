package task

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/longhaul/longhaul/internal/pure/glob"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// Limits, all far above real use.
const (
	maxSteps          = 1000
	maxListed         = 100 // commands, globs or choices of one step
	maxName           = 1000
	maxText           = 256 << 10
	maxCommand        = 64 << 10
	maxGlobText       = 8 << 20
	maxTimeoutSeconds = 7 * 24 * 60 * 60
)

func checkTaskID(field, id string) error {
	if !ident.Task(id) {
		return invalidf("%s: %q is not a task id; use up to 64 letters, digits, - and _, starting with a letter or digit", field, text.Head(id, 80))
	}
	return nil
}

// checkID admits ids that are safe as a file name and as part of a branch name.
func checkID(field, id string) error {
	if !ident.Part(id) {
		return invalidf("%s: %q is not an id; use up to 64 letters, digits, -, _ and single dots, starting with a letter or digit", field, text.Head(id, 80))
	}
	return nil
}

func checkText(field, value string, limit int) error {
	if len(value) > limit {
		return invalidf("%s: %d bytes is over the limit of %d; put long material in a file", field, len(value), limit)
	}
	return nil
}

func checkRequired(field, value string, limit int) error {
	if text.Blank(value) {
		return invalidf("%s: must not be empty", field)
	}
	return checkText(field, value, limit)
}

// checkPhases reports every faulty step at once, so that one correction is enough.
func checkPhases(phases []Phase) error {
	if n := countSteps(phases); n == 0 || n > maxSteps || len(phases) > maxSteps {
		return invalidf("phases: a task needs from 1 to %d steps, and this has %d", maxSteps, n)
	}
	var faults []string
	note := func(err error) {
		if err != nil {
			faults = append(faults, err.Error())
		}
	}
	phaseIDs, stepIDs, gateIDs := uniqueIDs{}, uniqueIDs{}, uniqueIDs{}
	for p, phase := range phases {
		at := fmt.Sprintf("phases[%d]", p)
		note(cmp.Or(checkID(at+".id", phase.ID), phaseIDs.add(at+".id", phase.ID), checkRequired(at+".name", phase.Name, maxName)))
		for s, step := range phase.Steps {
			at := fmt.Sprintf("%s.steps[%d]", at, s)
			note(cmp.Or(checkStep(at, step), stepIDs.add(at+".id", step.ID)))
			if step.Gate != nil {
				note(gateIDs.add(at+".gate.id", step.Gate.ID))
			}
		}
	}
	if len(faults) == 0 {
		return nil
	}
	const shown = 10
	if more := len(faults) - shown; more > 0 {
		faults = append(faults[:shown], fmt.Sprintf("and %d more", more))
	}
	return invalidf("%s", strings.Join(faults, "; "))
}

// uniqueIDs maps ids to where they first appeared. It ignores letter case, as
// some file systems do.
type uniqueIDs map[string]string

func (u uniqueIDs) add(field, id string) error {
	key := strings.ToLower(id)
	if first, taken := u[key]; taken {
		return invalidf("%s: %q is already used by %s; ids must be unique in the task", field, id, first)
	}
	u[key] = field
	return nil
}

func checkStep(at string, step Step) error {
	if err := step.Methodology.Validate(); err != nil {
		return invalidf("%s.methodology.%w", at, err)
	}
	return cmp.Or(
		checkID(at+".id", step.ID),
		checkRequired(at+".name", step.Name, maxName),
		checkText(at+".description", step.Description, maxText),
		checkGate(at+".gate", step.Gate),
		checkVerification(at+".verification", step.Verification),
	)
}

func checkGate(at string, gate *Gate) error {
	if gate == nil {
		return nil
	}
	if strings.ContainsFunc(gate.ID, unicode.IsControl) || strings.HasPrefix(gate.ID, "-") ||
		strings.HasPrefix(gate.ID, string(RequestProtect)+":") || strings.HasPrefix(gate.ID, string(RequestAmend)+":") {
		return invalidf("%s.id: %q must be one line that does not start with -, protect: or amend:", at, gate.ID)
	}
	return cmp.Or(
		checkRequired(at+".id", gate.ID, 200),
		checkRequired(at+".question", gate.Question, maxText),
		checkEach(at+".choices", gate.Choices, func(field, choice string) error { return checkText(field, choice, maxName) }),
	)
}

func checkVerification(at string, v Verification) error {
	if v.TimeoutSeconds < 0 || v.TimeoutSeconds > maxTimeoutSeconds {
		return invalidf("%s.timeout_seconds: must be from 1 to %d", at, maxTimeoutSeconds)
	}
	// SagTask allowed an absolute cwd, which is checked when the work tree is known.
	if v.Dir != "" && !filepath.IsAbs(v.Dir) && !filepath.IsLocal(v.Dir) || strings.ContainsRune(v.Dir, 0) {
		return invalidf("%s.cwd: %q is not a directory inside the work tree", at, v.Dir)
	}
	return cmp.Or(
		checkEach(at+".commands", v.Commands, checkCommand),
		checkEach(at+".setup", v.Setup, checkCommand),
		checkEach(at+".protect", v.Protect, func(field, pattern string) error {
			if err := checkText(field, pattern, maxName); err != nil {
				return err
			}
			if _, err := glob.Compile(pattern); err != nil {
				return invalidf("%s: %q is not a glob: %w", field, pattern, err)
			}
			return nil
		}),
	)
}

func checkCommand(field, command string) error {
	if strings.ContainsRune(command, 0) {
		return invalidf("%s: a command cannot hold a NUL character", field)
	}
	return checkRequired(field, command, maxCommand)
}

func checkEach(field string, values []string, check func(field, value string) error) error {
	if len(values) > maxListed {
		return invalidf("%s: %d entries is over the limit of %d", field, len(values), maxListed)
	}
	for i, value := range values {
		if err := check(fmt.Sprintf("%s[%d]", field, i), value); err != nil {
			return err
		}
	}
	return nil
}

// checkNewPhases is checkPhases for input, which is held to more than stored
// tasks are. root is the work tree. Phases and steps that stand in old are
// excused.
func checkNewPhases(phases, old []Phase, root string) error {
	if err := checkGlobSize(phases); err != nil {
		return err
	}
	if err := checkPhases(phases); err != nil {
		return err
	}
	oldSteps := flatten(old)
	for p, phase := range phases {
		if len(phase.Steps) == 0 && !slices.ContainsFunc(old, func(o Phase) bool { return o.ID == phase.ID && len(o.Steps) == 0 }) {
			return invalidf("phases[%d].steps: a phase needs at least one step", p)
		}
		for s, step := range phase.Steps {
			v := step.Verification
			if slices.ContainsFunc(oldSteps, func(o phaseStep) bool { return o.ID == step.ID && sameChecks(o.Verification, v) }) {
				continue
			}
			if err := checkPaths(fmt.Sprintf("phases[%d].steps[%d].verification", p, s), v, root); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOwnVerification checks that of a task or a policy. root is the work tree.
func checkOwnVerification(v Verification, root string) error {
	if err := cmp.Or(checkGlobSize([]Phase{{Steps: []Step{{Verification: v}}}}), checkVerification("verification", v)); err != nil {
		return err
	}
	return checkPaths("verification", v, root)
}

// checkPaths refuses absolute paths that cannot mean what they seem to.
func checkPaths(at string, v Verification, root string) error {
	if _, err := relativeDir(root, v.Dir); err != nil {
		return invalidf("%s.%w", at, err)
	}
	for i, pattern := range v.Protect {
		if rest, inside := strings.CutPrefix(pattern, root+"/"); inside && root != "" {
			return invalidf("%s.protect[%d]: globs are relative to the work tree; write %q", at, i, "/"+rest)
		}
	}
	return nil
}

// checkGlobSize keeps { } groups from multiplying a small task into one that every call is slow to read.
func checkGlobSize(phases []Phase) error {
	size := 0
	for _, s := range flatten(phases) {
		for _, pattern := range s.Verification.Protect {
			if len(pattern) > maxName {
				continue // checkPhases names it
			}
			size += glob.Cost(pattern)
			if size > maxGlobText {
				return invalidf("phases: with their { } groups multiplied out, the protect globs are over the limit of %d MiB; use fewer and wider ones", maxGlobText>>20)
			}
		}
	}
	return nil
}

// relativeDir returns a step's cwd relative to the work tree at root.
func relativeDir(root, dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return dir, nil
	}
	if rel, err := filepath.Rel(root, dir); err == nil && filepath.IsLocal(rel) {
		return rel, nil
	}
	return "", errors.New("cwd: " + dir + " is outside the work tree; give a path relative to it")
}
