package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/evidence"
)

func (c auditCmd) auditRange(ctx context.Context, a *app) error {
	base, tip, ok := strings.Cut(c.Range, "..")
	if !ok || base == "" || strings.HasPrefix(tip, ".") {
		return fmt.Errorf("--range: %q is not BASE..TIP, such as origin/main..HEAD", c.Range)
	}
	// An audit trusts no cache that earlier checks could write.
	caches, err := os.MkdirTemp("", "longhaul-caches-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(caches)
	box := &sandbox.Options{Caches: caches}
	if !a.Sandbox {
		box.Otherwise = shell.New(nil)
	}
	history, err := gitrepo.OpenHistory(".", sandbox.New(box))
	if err != nil {
		return err
	}
	signers, err := a.signers()
	if err != nil {
		return err
	}
	show, stop := a.progress()
	report, err := evidence.Audit(ctx, history, base, cmp.Or(tip, "HEAD"), &evidence.Options{
		Rerun: c.Rerun, AllowForeign: c.AllowForeign, Signers: signers, Verifier: signatures.Verifier{},
		Progress: func(f evidence.Finding) { show(fmt.Sprintf("%.7s %s", f.Commit, f.Subject), 0, 1) },
	})
	stop()
	if err == nil && len(report.Findings) == 0 {
		a.warn([]string{"the range " + c.Range + " has no commits, so nothing was checked; has the work been pushed and fetched?"})
	}
	switch {
	case err != nil:
	case c.JSON:
		err = printJSON(a.console, newRangeReport(report))
	default:
		a.drawRange(report)
	}
	if err == nil && !report.Sound() {
		return failure
	}
	return err
}

type rangeReport struct {
	OK      bool          `json:"ok"`
	Base    string        `json:"base"`
	Tip     string        `json:"tip"`
	Commits []rangeCommit `json:"commits"`
}

type rangeCommit struct {
	Commit      string         `json:"commit"`
	Subject     string         `json:"subject"`
	Class       evidence.Class `json:"class"`
	Task        string         `json:"sag_task_id,omitempty"`
	Step        string         `json:"step,omitempty"`
	Outcome     string         `json:"outcome,omitempty"`
	MergedBy    string         `json:"merged_by,omitempty"`
	Signer      string         `json:"signer,omitempty"`
	PassedAgain bool           `json:"passed_again,omitempty"`
	Faults      []string       `json:"faults,omitempty"`
	Notes       []string       `json:"notes,omitempty"`
	Output      string         `json:"output,omitempty"`
}

func newRangeReport(report evidence.Report) rangeReport {
	out := rangeReport{report.Sound(), report.Base, report.Tip, []rangeCommit{}}
	for _, f := range report.Findings {
		r := cmp.Or(f.Record, &evidence.Record{})
		out.Commits = append(out.Commits, rangeCommit{f.Commit, f.Subject, f.Class, r.Task, r.Step, r.Outcome, f.MergedBy, f.Signer, f.PassedAgain, f.Faults, f.Notes, f.Output})
	}
	return out
}

func (a *app) drawRange(report evidence.Report) {
	faults := 0
	for _, f := range report.Findings {
		mark, detail := "✓", text.Brief(f.Subject, 100)
		if len(f.Faults) > 0 {
			mark = "✗"
		}
		if f.Signer != "" {
			detail += "; signed by " + f.Signer
		} else if f.Record != nil && f.Record.By != "" && f.Record.Waiver == "" && len(f.Faults) == 0 {
			detail += "; approved by " + f.Record.By
		}
		if f.PassedAgain {
			detail += "; passed again"
		}
		a.printf("%s %.7s %-7s  %s", mark, f.Commit, f.Class, detail)
		for _, note := range f.Notes {
			a.printf("    note: %s", note)
		}
		for _, fault := range f.Faults {
			a.printf("    %s", fault)
		}
		a.drawOutput(f.Output)
		faults += len(f.Faults)
	}
	a.printf("%s, %s.", text.Count(len(report.Findings), "commit"), text.Count(faults, "fault"))
}
