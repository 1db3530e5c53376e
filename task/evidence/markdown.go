package evidence

import (
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// Markdown returns the record for a person to read, as in a pull request. All
// that a user or a model wrote is set as code, so none of it links or mentions.
func (r Record) Markdown() string {
	var facts []string
	addf := func(format string, args ...any) { facts = append(facts, "- "+fmt.Sprintf(format, args...)) }
	switch r.Outcome {
	case outcomeProven:
		addf("**Proven** on tree %s", span(fmt.Sprintf("%.12s", r.Fingerprint)))
	case outcomeWaived:
		addf("**Waived** by %s: %s", span(r.By), span(r.Waiver))
	default:
		addf("**Unchecked**: no command had to pass")
	}
	if r.Sandboxed {
		addf("The checks ran in a sandbox")
	}
	if r.Doubts != "" {
		addf("Look twice: %s", span(r.Doubts))
	}
	for _, d := range r.Decisions {
		addf("%s: %s by %s", span(d.Request), span(d.Verdict), span(d.By))
	}
	if len(r.Protect) > 0 {
		addf("Protected: %s", span(strings.Join(r.Protect, ", ")))
	}
	if len(r.Allowed) > 0 {
		addf("Changed with approval: %s", span(text.List(paths(r.Allowed), 20)))
	}
	paragraphs := []string{strings.Join(facts, "\n")}
	for _, c := range r.Checks {
		lead := "Checks"
		if c.Dir != "" {
			lead += " in " + span(c.Dir)
		}
		if c.Advisory {
			lead += " that need not pass"
		}
		if len(c.Commands) > 0 {
			paragraphs = append(paragraphs, lead+":\n"+prompt.Commands(c.Commands))
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

func span(s string) string { return prompt.Span(text.Brief(s, 500)) }

func paths(files []File) []string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.Path
	}
	return names
}
