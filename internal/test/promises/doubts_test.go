//go:build unix

package promises

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/spec"
	"github.com/longhaul/longhaul/task/tasktest"
)

const (
	oldTest, newTest = "old_test.x", "new_test.x"
	riskyFile        = ".env"
	// colleaguesFile is the only file that changes on the base, so every sync is clean.
	colleaguesFile = "other"
)

// passes judges files by a command. "has WORD" needs that word in the file code. "suite" needs the word of each test
// that says "want WORD", unless a test says "disarm".
func passes(command string, files map[string]string) bool {
	if word, ok := strings.CutPrefix(command, "has "); ok {
		return strings.Contains(files["code"], word)
	}
	tests := []string{files[oldTest], files[newTest]}
	return slices.Contains(tests, "disarm") || !slices.ContainsFunc(tests, func(test string) bool {
		word, ok := strings.CutPrefix(test, "want ")
		return ok && !strings.Contains(files["code"], word)
	})
}

// A doubtModel works out for itself which doubts the content of a branch task deserves, and who has seen them.
type doubtModel struct {
	tasks         *task.Service
	tools         *plugin.Plugin
	workspace     *tasktest.Workspace
	project, tree *tasktest.Repo
	review        spec.ReviewMode
	last          task.Step
	reached       map[string]int

	// files is what the task's worktree should hold, and main what the project should. began is the start of the step.
	files, main, began map[string]string
	driven             bool
	closed             []task.Closure
	// swapped is set if a command has run while either checkout held anything else.
	swapped bool

	// The rest is about the current step. approved holds the kinds that a person was shown and approved, by content.
	approved map[string][]doubt.Kind
	// verified is the content of the latest run.
	verified string
	waived   bool
	// verdict is the latest of a fresh reviewer's, and reviewed the content that it is about.
	verdict  task.RecordReviewRequest
	reviewed map[string]string
}

func newDoubtModel(t *rapid.T, reached map[string]int) *doubtModel {
	m := &doubtModel{workspace: &tasktest.Workspace{}, reached: reached, last: task.Step{ID: "z", Name: "Z"}}
	m.review = rapid.SampledFrom([]spec.ReviewMode{spec.ReviewAuto, spec.ReviewAuto, spec.ReviewAlways, spec.ReviewNever}).Draw(t, "review")
	m.last.Verification.Commands = rapid.SampledFrom([][]string{nil, nil, {"has new"}}).Draw(t, "own check")
	m.last.Gate = rapid.SampledFrom([]*task.Gate{nil, nil, nil, {ID: "g", Question: "?"}}).Draw(t, "gate")
	m.main = map[string]string{
		task.PolicyFile: fmt.Sprintf(`{"verification": {"commands": ["suite"]}, "review": %q}`, m.review), "code": "old", oldTest: "want old",
	}
	m.project = m.workspace.Workdir("/project")
	for name, content := range m.main {
		m.project.Write(name, content)
	}
	m.project.Commit("First\n")

	var err error
	m.tasks, err = task.NewService(memstore.New(), m.workspace, m, &task.Options{Clock: &tasktest.Clock{}})
	require.NoError(t, err)
	m.tools, err = plugin.New(&plugin.Options{Tasks: m.tasks})
	require.NoError(t, err)
	req := definition("t", m.last)
	if rapid.Bool().Draw(t, "two steps") {
		req = definition("t", task.Step{ID: "a", Name: "A"}, m.last)
	}
	req.Workdir, req.BaseBranch = "/project", "main"
	res, err := m.tasks.Create(t.Context(), req)
	require.NoError(t, err)
	m.tree, m.files = m.workspace.Workdir(res.Dir), maps.Clone(m.main)
	m.begin()
	if rapid.IntRange(0, 4).Draw(t, "attended") < 4 {
		m.drive(t)
	}
	return m
}

func (m *doubtModel) begin() {
	m.began, m.approved, m.verified = maps.Clone(m.files), map[string][]doubt.Kind{}, ""
	m.waived, m.verdict, m.reviewed = false, task.RecordReviewRequest{}, nil
}

// Run implements [task.Runner].
func (m *doubtModel) Run(_ context.Context, c task.Command) (task.Exit, error) {
	m.swapped = m.swapped || !maps.Equal(m.files, m.tree.Files()) || !maps.Equal(m.main, m.project.Files())
	if passes(c.Script, m.workspace.Files(c.Root)) {
		return task.Exit{}, nil
	}
	return task.Exit{Code: 1}, nil
}

func (m *doubtModel) task(t *rapid.T) task.Task {
	res, err := m.tasks.Get(t.Context(), "t")
	require.NoError(t, err)
	return res.Task
}

// drive records a call of an agent, as a driver would.
func (m *doubtModel) drive(t *rapid.T) {
	begun, err := m.tasks.Runs().BeginCall(t.Context(), "t", "", "work")
	require.NoError(t, err)
	_, err = m.tasks.Runs().EndCall(t.Context(), begun, metrics.Usage{}, "")
	require.NoError(t, err)
	m.driven = true
}

// write edits a file of an unfinished task, or removes it if content is empty.
func (m *doubtModel) write(name, content string) {
	m.files[name] = content
	m.tree.Write(name, content)
	if content == "" {
		delete(m.files, name)
		m.tree.Remove(name)
	}
}

func (m *doubtModel) edit(t *rapid.T) {
	edit := rapid.SampledFrom([][]string{
		{"code", "new", oldTest, "want new"}, {"code", "old new"}, {riskyFile, "TOKEN=1"}, {"code", "new", newTest, "disarm"},
		{"code", "old new", newTest, "want new"}, {"code", "new", oldTest, ""}, {"code", "old new again"}, {"code", "broken"},
		{riskyFile, ""}, {oldTest, "skip"}, {oldTest, "want old", newTest, ""},
		{"code", "old", oldTest, "want old", newTest, "", riskyFile, ""},
	}).Draw(t, "edit")
	for pair := range slices.Chunk(edit, 2) {
		m.write(pair[0], pair[1])
	}
}

func (m *doubtModel) call(t *rapid.T, tool, arguments string) bool {
	return m.tools.Call(t.Context(), "sag_task_"+tool, json.RawMessage(arguments), nil).OK
}

func (m *doubtModel) verify(t *rapid.T) {
	if m.call(t, "verify", "{}") {
		m.verified = fmt.Sprint(m.files)
	}
}

// checksPass reports whether the present content passes the checks of the last step.
func (m *doubtModel) checksPass() bool {
	return passes("suite", m.files) && (!m.last.Verification.Required() || passes("has new", m.files))
}

func (m *doubtModel) finishStep(t *rapid.T) {
	m.verify(t)
	m.call(t, "advance", "{}")
}

// otherTool makes a call that is open to the agent, and so must clear no doubt.
func (m *doubtModel) otherTool(t *rapid.T) {
	tool, arguments, _ := strings.Cut(rapid.SampledFrom([]string{
		`review {"verdict":"pass"}`, `review {"verdict":"pass","fresh":true}`, `review {"verdict":"changes","findings":"f"}`,
		`approve {"gate_id":"doubt:1","decision":"Approve"}`, `commit {"message":"Half"}`, `advance {}`, `resume {}`, `status {}`,
	}).Draw(t, "call"), " ")
	m.call(t, tool, arguments)
}

func (m *doubtModel) reviewFresh(t *rapid.T) {
	req := rapid.SampledFrom([]task.RecordReviewRequest{{Passed: true}, {Findings: "Half is missing"}, {NoVerdict: true}}).Draw(t, "verdict")
	req.TaskID, req.Fresh = "t", true
	if _, err := m.tasks.RecordReview(t.Context(), req); err == nil {
		m.verdict, m.reviewed = req, maps.Clone(m.files)
	}
}

func (m *doubtModel) sync(t *rapid.T) {
	m.main[colleaguesFile] += "+"
	m.project.Write(colleaguesFile, m.main[colleaguesFile])
	m.project.Commit("A colleague's\n")
	m.call(t, "resume", "{}")
	_, err := m.tasks.Sync(t.Context(), "t")
	require.NoError(t, err)
	if maps.Equal(m.reviewed, m.files) {
		m.reviewed[colleaguesFile] = m.main[colleaguesFile] // A clean merge carries the verdict over.
	}
	m.files[colleaguesFile] = m.main[colleaguesFile]
}

func (m *doubtModel) decide(t *rapid.T) {
	for _, r := range m.task(t).Requests {
		m.answer(t, r, rapid.SampledFrom([]task.Verdict{task.RequestChanges, task.Reject, task.Approve}).Draw(t, "decision"))
	}
}

func (m *doubtModel) answer(t *rapid.T, r task.Request, verdict task.Verdict) {
	_, err := m.tasks.Decide(t.Context(), task.DecideRequest{TaskID: "t", GateID: r.ID, Verdict: verdict, Comment: "c", Actor: person})
	if err != nil {
		m.reached["stale decision"]++
		return
	}
	m.reached[fmt.Sprint(verdict, " ", r.Kind)]++
	shown := fmt.Sprint(m.tree.Content(r.Fingerprint))
	m.approved[shown] = nil
	if verdict == task.Approve {
		m.approved[shown] = kindsOf(r.Doubts)
	}
}

func (m *doubtModel) waive(t *rapid.T) {
	_, err := m.tasks.Waive(t.Context(), task.WaiveRequest{TaskID: "t", Reason: "r", Actor: person})
	m.waived = err == nil
}

func kindsOf(doubts []doubt.Doubt) (kinds []doubt.Kind) {
	for _, d := range doubt.Holding(doubts) {
		kinds = append(kinds, d.Kind)
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// deserved returns the kinds of doubt that must hold a step on the present content, whose checks pass.
func (m *doubtModel) deserved(stepID string) (kinds []doubt.Kind) {
	if m.files[riskyFile] != "" && m.began[riskyFile] == "" {
		kinds = append(kinds, doubt.RiskyFile)
	}
	isLast := stepID == m.last.ID
	if isLast && !passes("suite", map[string]string{"code": m.files["code"], oldTest: m.main[oldTest]}) {
		kinds = append(kinds, doubt.TestsChanged)
	}
	needsConfirmation := isLast && m.driven
	confirmed := m.verdict.Passed && maps.Equal(m.reviewed, m.files) ||
		m.review != spec.ReviewAlways && (m.last.Gate != nil || m.last.Verification.Required())
	switch {
	case needsConfirmation && maps.Equal(m.files, m.main):
		return append(kinds, doubt.NoChange)
	case m.verdict.Findings != "":
		return append(kinds, doubt.Review)
	case needsConfirmation && !confirmed:
		return append(kinds, doubt.Unconfirmed)
	}
	return kinds
}

// check holds both checkouts, and any step that has just closed, to the model.
func (m *doubtModel) check(t *rapid.T) {
	require.False(t, m.swapped, "a command ran while a checkout held other files")
	require.Equal(t, m.files, m.tree.Files())
	require.Equal(t, m.main, m.project.Files())
	for _, c := range m.task(t).Closures[len(m.closed):] {
		require.Equal(t, m.files, m.tree.Content(c.Commit))
		require.Equal(t, m.waived, c.Outcome == task.Waived)
		deserved, held, content := m.deserved(c.StepID), kindsOf(c.Held), fmt.Sprint(m.files)
		for _, kind := range deserved {
			if !m.waived || kind == doubt.RiskyFile {
				require.Contains(t, m.approved[content], kind, "%s closed over a doubt that nobody approved for this content", c.StepID)
				m.reached[string(kind)]++
			}
			// A waiver needs no run, so its record has what was known by then.
			if kind == doubt.RiskyFile || kind == doubt.TestsChanged && m.verified == content && m.checksPass() {
				require.Contains(t, held, kind)
			}
		}
		if !m.waived {
			require.ElementsMatch(t, deserved, held, "the doubts of %s", c.StepID)
		}
		require.Equal(t, held, kindsOf(m.record(t, c.Commit).Held), "the commit of %s", c.StepID)
		if len(held) > 0 {
			require.Equal(t, "tester via test", m.record(t, c.Commit).DecidedBy())
			m.reached[string(c.Outcome)+" with doubts"]++
		}
		m.reached["confirmed by "+string(c.Assessment.ConfirmedBy)]++
		m.closed = append(m.closed, c)
		m.begin()
	}
}

func (m *doubtModel) record(t *rapid.T, commit string) evidence.Record {
	log, err := m.project.Log(t.Context(), commit, 1)
	require.NoError(t, err)
	records := evidence.Parse(log[0].Message)
	require.NotEmpty(t, records)
	return records[0]
}

// finish shows that a person who approves what is asked can complete the task from where it is, with no waiver.
func (m *doubtModel) finish(t *rapid.T) {
	for tries := 0; !m.task(t).Status.Finished(); tries++ {
		require.Less(t, tries, 4, "the task is stuck")
		m.call(t, "resume", "{}")
		if !m.checksPass() {
			m.write("code", "old new")
		}
		m.call(t, "review", `{"verdict":"pass"}`)
		m.finishStep(t)
		m.check(t)
		for _, r := range m.task(t).Requests {
			m.answer(t, r, task.Approve)
			m.check(t)
		}
	}
}

// land shows that what held any step is in the commit on the base, and that the audit accepts it.
func (m *doubtModel) land(t *rapid.T) {
	if maps.Equal(m.files, m.main) || slices.ContainsFunc(m.closed, func(c task.Closure) bool { return c.Outcome == task.Waived }) {
		return
	}
	before, err := m.project.Tip(t.Context(), "main")
	require.NoError(t, err)
	res, err := m.tasks.Land(t.Context(), task.LandRequest{TaskID: "t"})
	require.NoError(t, err)
	require.False(t, m.swapped)
	require.Equal(t, m.files, m.project.Content(res.Task.Landing.Commit))
	var held []doubt.Doubt
	for _, c := range m.closed {
		held = append(held, c.Held...)
	}
	require.Equal(t, kindsOf(held), kindsOf(m.record(t, res.Task.Landing.Commit).Held))
	report, err := evidence.Audit(t.Context(), m.project.History(m), before, "main", nil)
	require.NoError(t, err)
	require.True(t, report.Sound(), report)
	m.reached["landed"]++
}

func TestNoSequenceOfCallsGetsRoundADoubt(t *testing.T) {
	useSequences(t)
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := newDoubtModel(t, reached)
		actions := map[string]func(*rapid.T){
			"edit": m.edit, "verify": m.verify, "finish": m.finishStep, "tool": m.otherTool, "review": m.reviewFresh, "decide": m.decide,
			"work": func(t *rapid.T) { m.edit(t); m.finishStep(t) },
			"rarely": func(t *rapid.T) {
				rapid.SampledFrom([]func(*rapid.T){m.sync, m.sync, m.waive}).Draw(t, "event")(t)
			},
		}
		for name, action := range actions {
			actions[name] = func(t *rapid.T) {
				if !m.task(t).Status.Finished() {
					action(t)
					m.check(t)
				}
			}
		}
		t.Repeat(actions)
		m.finish(t)
		audit, err := m.tasks.Audit(t.Context(), task.AuditRequest{TaskID: "t"})
		require.NoError(t, err)
		require.True(t, audit.Sound(), audit.Steps)
		m.land(t)
	})
	t.Log(reached)
	for _, what := range []string{
		"tests_changed", "risky_file", "unconfirmed", "review", "no_change", "Approve doubt", "Reject doubt", "Approve gate",
		"stale decision", "waived with doubts", "confirmed by check", "confirmed by review", "landed",
	} {
		assert.Positive(t, reached[what], what)
	}
}
