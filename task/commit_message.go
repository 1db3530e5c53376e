package task

import (
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

const trailerPrefix = "Longhaul-"

// defaultSubject is for the current step's commit. gateID is set if a person has approved it.
func (t Task) defaultSubject(gateID string) string {
	step := t.Step()
	subject := fmt.Sprintf("WIP: [%s] %s", step.ID, step.Name)
	switch {
	case t.Policy != nil && !text.Blank(t.Policy.CommitSubject):
		subject = strings.NewReplacer("{task}", t.ID, "{step}", step.ID, "{name}", step.Name).Replace(t.Policy.CommitSubject)
	case gateID != "":
		subject = fmt.Sprintf("[Gate %s] Approved: %s", gateID, step.Name)
	}
	return text.Brief(subject, 200)
}

// plainMessage makes a commit message of a caller's text. It quotes each line
// that could pass for one of our trailers, or would make git stop looking for them.
func plainMessage(message string) string {
	lines := strings.Split(strings.TrimSpace(text.Printable(message)), "\n")
	for i, line := range lines {
		key, _, isTrailer := strings.Cut(strings.ToLower(strings.TrimSpace(line)), ":")
		ours := isTrailer && strings.HasPrefix(key, strings.ToLower(trailerPrefix)) && !strings.Contains(strings.TrimSpace(key), " ")
		if ours || strings.HasPrefix(line, "---") || strings.Contains(line, "-- >8 --") {
			lines[i] = "> " + line
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func closingMessage(taskID, message string, c Closure) string {
	return plainMessage(message) + "\n" + strings.Join(trailers(taskID, c), "\n") + "\n"
}

func trailers(taskID string, c Closure) []string {
	var lines []string
	add := func(key, value string) { lines = append(lines, trailerPrefix+key+": "+text.Line(value)) }
	add("Task", taskID)
	add("Step", c.PhaseID+"/"+c.StepID)
	add("Fingerprint", c.Fingerprint)
	add("Checks", string(c.Outcome)+" "+c.Checks)
	if c.Doubts != "" {
		add("Doubts", c.Doubts)
	}
	switch {
	case c.Outcome == Waived:
		add("Waived-By", c.Who())
		add("Waiver", c.Reason)
	case c.Actor != Actor{}:
		add("Approved-By", c.Who())
	}
	return lines
}

// missingTrailer returns a trailer of c that message lacks, or "".
func missingTrailer(message, taskID string, c Closure) string {
	present := setOf(strings.Split(message, "\n"))
	for _, line := range trailers(taskID, c) {
		if !present[line] {
			return line
		}
	}
	return ""
}
