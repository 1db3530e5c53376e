package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
)

// A result is what is known of a step's work beyond its checks.
type result struct {
	Request string `json:"request,omitempty"`
	// Held has the doubts that held the step.
	Held       []doubt.Doubt    `json:"held,omitempty"`
	Assessment doubt.Assessment `json:"assessment,omitzero"`
}

func resultOf(r *evidence.Record) result { return result{r.Request, r.Held, r.Assessment} }

// drawResult prints what was asked, why the step was held, what the tests and the reviewer showed, and what the agent
// says, in that order.
func (c *console) drawResult(indent string, r result) {
	c.drawProse(indent, "Asked", r.Request)
	for _, d := range r.Held {
		c.printf(indent+"Doubt (%s): %s", d.Kind, d.Message)
		c.drawOutput(indent+"  ", d.Output)
	}
	for _, sentence := range r.Assessment.Sentences() {
		c.printf(indent+"%s", sentence)
	}
	if !slices.ContainsFunc(r.Held, func(d doubt.Doubt) bool { return d.Output == r.Assessment.Findings }) {
		c.drawProse(indent, "The reviewer says", r.Assessment.Findings)
	}
	c.drawProse(indent, "The agent says", r.Assessment.Account)
}

func (c *console) drawProse(indent, label, prose string) {
	if prose != "" {
		c.printf(indent+"%s: %s", label, text.Brief(prose, 2000))
	}
}

// drawOutput prints the end of what a command printed, with a bar before each line.
func (c *console) drawOutput(indent, output string) {
	for line := range strings.Lines(text.Printable(text.Tail(output, 1000))) {
		fmt.Fprintln(c.stdout, indent+"| "+strings.TrimSuffix(line, "\n"))
	}
}
