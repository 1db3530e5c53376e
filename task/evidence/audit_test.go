package evidence_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

const (
	strictPolicy = `{"verification": {"commands": ["test"], "protect": ["accept"]}}`
	weakPolicy   = `{"verification": {"commands": ["true"]}}`
)

// A forger writes commits with any record that it likes.
type forger struct {
	*tasktest.Repo
	t      *testing.T
	runner *tasktest.Runner
	base   string
}

func newForger(t *testing.T) forger {
	f := forger{Repo: new(tasktest.Workspace).Workdir("/shop"), t: t, runner: &tasktest.Runner{}}
	f.runner.On("test")
	f.runner.On("true")
	f.Write(task.PolicyFile, strictPolicy)
	f.base = f.Commit("Start\n")
	return f
}

// record is a sound one for the checkout, as edit leaves it.
func (f forger) record(edit func(*evidence.Record)) evidence.Record {
	snapshot, err := f.Snapshot(f.t.Context(), nil)
	require.NoError(f.t, err)
	r := evidence.Record{Task: "t", Step: "p/a", Kind: evidence.LastStep, Fingerprint: snapshot.Tree, Outcome: "proven",
		Checks: []evidence.Check{{Commands: []string{"test"}}}}
	if edit != nil {
		edit(&r)
	}
	return r
}

func (f forger) step(path, content string, edit func(*evidence.Record)) evidence.Record {
	f.Write(path, content)
	r := f.record(edit)
	f.Commit(message(r))
	return r
}

func (f forger) allow(path string) func(*evidence.Record) {
	return func(r *evidence.Record) {
		files, err := f.History(nil).Changed(f.t.Context(), f.base, r.Fingerprint)
		require.NoError(f.t, err)
		for _, file := range files {
			if file.Path == path {
				r.Allowed = append(r.Allowed, file)
			}
		}
	}
}

// merge puts on main a merge of all the commits so far into the base.
func (f forger) merge(message string) {
	ctx := f.t.Context()
	head, _ := f.Head(ctx)
	snapshot, _ := f.Snapshot(ctx, nil)
	c, _ := f.CreateCommit(ctx, repo.Draft{Parent: f.base, Merged: head.Commit, Tree: snapshot.Tree, Message: message})
	require.NoError(f.t, f.SetBranch(ctx, "main", head.Commit, c.ID))
}

func landing(r *evidence.Record) { r.Kind = evidence.Landing }

// verdict has each commit's class, and after it its faults.
func (f forger) verdict(opts evidence.Options) string {
	report, err := evidence.Audit(f.t.Context(), f.History(f.runner), f.base, "main", &opts)
	require.NoError(f.t, err)
	var parts []string
	sound := true
	for _, finding := range report.Findings {
		parts = append(parts, strings.Join(append([]string{string(finding.Class)}, finding.Faults...), ": "))
		sound = sound && len(finding.Faults) == 0
	}
	assert.Equal(f.t, sound, report.Sound())
	return strings.Join(parts, " | ")
}

func TestAudit(t *testing.T) {
	weakChecks := func(r *evidence.Record) { r.Task, r.Checks = "u", []evidence.Check{{Commands: []string{"true"}}} }
	for name, c := range map[string]struct {
		build func(forger)
		// plain and rerun are patterns for the verdict. An empty rerun is the same as plain.
		plain, rerun string
		allowForeign bool
	}{
		"a landing": {build: func(f forger) { f.step("a", "x", nil); f.merge(message(f.record(landing))) },
			plain: `^proven \| proven$`},
		"a forge's merge": {build: func(f forger) { f.step("a", "x", nil); f.merge("Merge pull request\n") },
			plain: `^proven \| proven$`},
		"a merge of no task": {build: func(f forger) { f.Commit("Mine\n"); f.merge("Merge\n") }, plain: `^foreign: no record covers it$`},
		"a foreign commit beneath a landing": {
			build: func(f forger) { f.Commit("Mine\n"); f.step("a", "x", nil); f.merge(message(f.record(landing))) },
			plain: `^foreign: no record covers it \| proven \| proven$`,
		},
		"a landing with more than its task": {
			build: func(f forger) { f.step("a", "x", nil); f.Write("extra", "x"); f.merge(message(f.record(landing))) },
			plain: `not the clean merge of its task: extra`,
		},
		"checkpoints": {
			build: func(f forger) {
				began := f.Commit("Mine\n")
				f.Commit("Checkpoint\n")
				f.step("a", "x", func(r *evidence.Record) { r.Base = began })
			},
			plain: `^foreign: no record covers it \| proven \| proven$`,
		},
		"a protected file changed in a checkpoint": {
			build: func(f forger) {
				f.Write("accept", "gutted")
				f.Commit("Checkpoint\n")
				f.step("a", "x", func(r *evidence.Record) { r.Base = f.base })
			},
			plain: `^proven \| proven: it changes accept, which the policy protects`,
		},
		"a file of the step's own globs": {build: func(f forger) {
			f.step("mine", "x",
				func(r *evidence.Record) { r.Protect = []string{"mine"} })
		}, plain: `which its step protects`},
		"an approved change": {build: func(f forger) { f.step("accept", "x", f.allow("accept")) }, plain: `^proven$`},
		"an approval of other content": {
			build: func(f forger) {
				f.step("accept", "x", func(r *evidence.Record) { r.Allowed = []evidence.File{{Path: "accept", ID: "other"}} })
			},
			plain: `it changes accept`,
		},
		"copied trailers": {
			build: func(f forger) { r := f.step("a", "x", nil); f.Write("a", "y"); f.Commit(message(r)) },
			plain: `^proven \| moved: its record is a copy`,
		},
		"edited trailers": {
			build: func(f forger) { f.Commit(strings.Replace(message(f.record(nil)), "p/a", "p/b", 1)) },
			plain: `trailers were edited`,
		},
		"a rebase": {
			build: func(f forger) { r := f.record(nil); f.Write("a", "x"); f.Commit(message(r)) },
			plain: `^moved: its record is for another tree`, rerun: `^moved$`,
		},
		"a check that fails now": {
			build: func(f forger) { f.step("a", "x", nil); f.runner.On("test", tasktest.Reply{ExitCode: 1}) },
			plain: `^proven$`, rerun: "^proven: on a clean copy, `test` fails$",
		},
		"a policy weakened by a task": {
			build: func(f forger) { f.step(task.PolicyFile, weakPolicy, nil); f.step("a", "x", weakChecks) },
			plain: `it changes .longhaul.yaml.* \| proven: the task ended without the policy's checks`,
		},
		"a policy weakened by a foreign commit": {
			build: func(f forger) { f.Write(task.PolicyFile, weakPolicy); f.Commit("Mine\n"); f.step("a", "x", weakChecks) },
			plain: `^foreign \| proven: the task ended without the policy's checks`, allowForeign: true,
		},
		"a policy changed with approval": {
			build: func(f forger) {
				f.step(task.PolicyFile, weakPolicy, f.allow(task.PolicyFile))
				f.step("accept", "x", weakChecks)
			},
			plain: `^proven \| proven$`,
		},
		"a task that stops short of its last step": {
			build: func(f forger) {
				f.step("a", "x", func(r *evidence.Record) { r.Kind, r.Outcome, r.Checks = evidence.Step, "unchecked", nil })
			},
			plain: `ended without the policy's checks`, rerun: `^unchecked$`,
		},
		"a waived last step": {
			build: func(f forger) {
				f.step("accept", "x", func(r *evidence.Record) { r.Outcome, r.By, r.Waiver = "waived", "tester", "why" })
			},
			plain: `^waived: as far as its record shows, the task ended without`, rerun: `^waived$`,
		},
		"the first release": {
			build: func(f forger) {
				f.step("a", "x", func(r *evidence.Record) { r.Partial = true })
				f.Commit("Checkpoint\n")
				f.step("b", "x", func(r *evidence.Record) { r.Partial = true })
			},
			plain: `^proven \| proven \| proven: as far as its record shows`, rerun: `^proven \| proven \| proven$`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			c.build(f)
			assert.Regexp(t, c.plain, f.verdict(evidence.Options{AllowForeign: c.allowForeign}))
			if c.rerun == "" {
				c.rerun = c.plain
			}
			assert.Regexp(t, c.rerun, f.verdict(evidence.Options{AllowForeign: c.allowForeign, Rerun: true}))
		})
	}
}
