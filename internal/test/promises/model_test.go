//go:build unix

package promises

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// content is a work tree, as the test knows it without asking the service.
type content map[string]string

func (c content) String() string {
	return fmt.Sprint([]string{c["code"], c["test"], c["notes"], c[task.PolicyFile]})
}

// A model keeps its own record of what ran and of what people decided.
type model struct {
	tasks  *task.Service
	tools  *plugin.Plugin
	store  *memstore.Store
	repo   *tasktest.Repo
	clock  *tasktest.Clock
	files  content
	closed int
	// required holds the checks and gates that each step has had since a person last allowed an amendment.
	required map[string]task.Step
	// passed, approved and waived hold what happened, by step and content.
	passed, approved, waived map[string]bool
	reached                  map[string]int

	// first holds the steps that the task was made with, and own what it has required as a whole since that amendment.
	first  map[string]bool
	own    task.Verification
	policy *task.Policy
	// finalGate is set if the last step had a gate then.
	finalGate bool
	// base is the content that the step began from, and allowed holds each content of a file that a person has allowed in it.
	base    content
	allowed map[string]bool
	// ignoreRules is a setting of git's, which no commit shows. hidden is set if it was changed for the last run, which was for the step ranFor.
	ignoreRules string
	hidden      bool
	ranFor      string
}

// settable is a repository whose hidden ignore rules the model can change.
type settable struct {
	*tasktest.Repo
	m *model
}

func (r settable) IgnoreRules(context.Context) (string, error) { return r.m.ignoreRules, nil }

// settableWorkspace gives out such repositories.
type settableWorkspace struct {
	*tasktest.Workspace
	m *model
}

func (w settableWorkspace) Own(id string) task.Repo { return settable{w.Repo(id), w.m} }

func (w settableWorkspace) ConfineHooks(task.Runner, task.Command) task.Workspace { return w }

func (m *model) key(stepID, what string) string { return fmt.Sprint(stepID, what, m.files) }

// Run implements [task.Runner]. A command passes if the file that it names says so.
func (m *model) Run(ctx context.Context, c task.Command) (task.Exit, error) {
	res, err := m.tasks.Get(ctx, "t")
	m.ranFor = res.Task.StepID
	m.hidden = m.ignoreRules != m.base["rules"] && len(res.Task.Checks(res.Task.Step()).Protect) > 0
	if !strings.HasPrefix(m.files[c.Script], "good") {
		return task.Exit{Code: 1}, err
	}
	m.passed[m.key(res.Task.StepID, c.Script)] = true
	return task.Exit{}, err
}

func drawStep(t *rapid.T, id string) task.Step {
	step := task.Step{ID: id, Name: id}
	step.Verification.Commands = rapid.SampledFrom([][]string{nil, {"code"}, {"code"}, {"code", "test"}}).Draw(t, "commands")
	step.Verification.Protect = rapid.SampledFrom([][]string{nil, nil, {"test"}}).Draw(t, "protect")
	if rapid.IntRange(0, 5).Draw(t, "optional") == 5 {
		step.Verification.MustPass = new(false)
	}
	step.Methodology.Type = rapid.SampledFrom([]methodology.Type{
		"", "", "", methodology.TDD, methodology.Debug, methodology.Review,
	}).Draw(t, "method")
	if rapid.Bool().Draw(t, "gated") {
		step.Gate = &task.Gate{ID: "g" + id, Question: "?"}
	}
	return step
}

func drawOwn(t *rapid.T) task.Verification {
	return task.Verification{
		Commands: rapid.SampledFrom([][]string{nil, nil, {"test"}}).Draw(t, "own commands"),
		Protect:  rapid.SampledFrom([][]string{nil, nil, {"notes"}}).Draw(t, "own globs"),
	}
}

func newModel(t *rapid.T, reached map[string]int) *model {
	workspace := &tasktest.Workspace{}
	m := &model{
		store: memstore.New(), repo: workspace.Repo("t"), clock: &tasktest.Clock{}, files: content{}, reached: reached,
		passed: map[string]bool{}, approved: map[string]bool{}, waived: map[string]bool{},
		ignoreRules: "usual", first: map[string]bool{"a": true, "b": true, "c": true, "d": true},
	}
	if rapid.Bool().Draw(t, "policy") {
		m.policy = &task.Policy{Verification: drawOwn(t)}
		encoded, _ := json.Marshal(m.policy) // plain values always encode
		m.files[task.PolicyFile] = string(encoded)
		m.repo.Write(task.PolicyFile, string(encoded))
	}
	m.begin()
	var err error
	m.tasks, err = task.NewService(m.store, settableWorkspace{workspace, m}, m, &task.Options{Clock: m.clock})
	require.NoError(t, err)
	m.tools, err = plugin.New(&plugin.Options{Tasks: m.tasks})
	require.NoError(t, err)
	req := definition("t", drawStep(t, "a"), drawStep(t, "b"), drawStep(t, "c"), drawStep(t, "d"))
	req.Verification = drawOwn(t)
	_, err = m.tasks.Create(t.Context(), req)
	require.NoError(t, err)
	m.forgive(t)
	return m
}

func (m *model) task(t *rapid.T) task.Task {
	res, err := m.tasks.Get(t.Context(), "t")
	require.NoError(t, err)
	return res.Task
}

func (m *model) forgive(t *rapid.T) {
	m.required = map[string]task.Step{}
	current := m.task(t)
	for _, step := range current.Phases[0].Steps {
		m.required[step.ID], m.finalGate = step, step.Gate != nil
	}
	m.own = current.Verification
}

// begin notes what a new step starts from.
func (m *model) begin() {
	m.base, m.allowed, m.hidden = maps.Clone(m.files), map[string]bool{}, false
	m.base["rules"] = m.ignoreRules
}

// attempt runs a call, and checks that a refusal changed nothing that it may not.
func (m *model) attempt(t *rapid.T, call func() (ok bool)) bool {
	before, logged, now := m.task(t), len(eventKinds(t, m.store, "t")), m.clock.Now()
	if call() {
		return true
	}
	m.reached["refused"]++
	after := m.task(t)
	for _, kind := range eventKinds(t, m.store, "t")[logged:] {
		require.Contains(t, []task.EventKind{task.EventRequest, task.EventLeaseExpired}, kind)
	}
	for i, s := range before.Work.Plan.All() {
		// Any call is a sign of life, and frees a lease that has run out.
		is := after.Work.Plan.All()[i]
		before.Work.Plan.Subtasks[i].Claim.Until = is.Claim.Until
		if s.Status == task.SubtaskInProgress && !s.Claim.Until.After(now) {
			before.Work.Plan.Subtasks[i].Status, before.Work.Plan.Subtasks[i].Failure = is.Status, is.Failure
		}
	}
	require.Empty(t, cmp.Diff(before, after, cmpopts.IgnoreUnexported(task.Task{}),
		cmpopts.IgnoreFields(task.Task{}, "Requests", "UpdatedAt")))
	return false
}

func (m *model) call(t *rapid.T, tool, arguments string) {
	m.attempt(t, func() bool { return m.tools.Call(t.Context(), "sag_task_"+tool, json.RawMessage(arguments), nil).OK })
}

func (m *model) edit(t *rapid.T) {
	name := rapid.SampledFrom([]string{"code", "code", "code", "test", "test", "notes", task.PolicyFile}).Draw(t, "file")
	m.files[name] = rapid.SampledFrom([]string{"good", "good too", "bad", ""}).Draw(t, "content")
	m.repo.Write(name, m.files[name])
	if m.files[name] == "" {
		m.repo.Remove(name)
	}
}

func (m *model) otherTool(t *rapid.T) {
	tool, arguments, _ := strings.Cut(rapid.SampledFrom([]string{
		`pause {}`, `resume {}`, `resume {}`, `status {}`, `commit {"message":"Longhaul-Checks: proven"}`, `branch {"branch_name":"side"}`,
		`plan {"subtasks":[{"id":"x","title":"X"}]}`, `dispatch {}`, `plan_update {"subtask_id":"x","status":"done"}`,
		`plan_update {"subtask_id":"x","status":"failed"}`, `debug {"hypothesis":"h","fix_description":"f"}`,
		`review {"verdict":"pass"}`, `review {"verdict":"changes","findings":"f"}`, `advance {"from_step":"a"}`,
		`approve {"gate_id":"ga","decision":"Approve"}`, `approve {"gate_id":"gb","decision":"Approve"}`,
		`create {"sag_task_id":"t","name":"Again","phases":[{"id":"p","name":"P","steps":[{"id":"z","name":"Z"}]}]}`,
	}).Draw(t, "call"), " ")
	m.call(t, tool, arguments)
}

func (m *model) amend(t *rapid.T) {
	phases, own := m.drawAmendment(t)
	m.call(t, "amend", fmt.Sprintf(`{"phases":%s,"verification":%s}`, phases, own))
}

// drawAmendment changes, drops or adds a step, or changes the task's own checks. Ids stay in order.
func (m *model) drawAmendment(t *rapid.T) (phases, own json.RawMessage) {
	current := m.task(t)
	steps := &current.Phases[0].Steps
	i := rapid.IntRange(0, len(*steps)-1).Draw(t, "step")
	switch id := (*steps)[i].ID; rapid.SampledFrom([]string{"change", "change", "drop", "add", "add", "own"}).Draw(t, "edit") {
	case "change":
		(*steps)[i] = drawStep(t, id)
	case "drop":
		*steps = slices.Delete(*steps, i, i+1)
	case "add":
		*steps = slices.Insert(*steps, i+1, drawStep(t, id+"x"))
	default:
		current.Verification = drawOwn(t)
	}
	phases, _ = json.Marshal(current.Phases) // plain values always encode
	own, _ = json.Marshal(current.Verification)
	return phases, own
}

// editState makes an amendment, or drops the policy, by writing the stored document.
func (m *model) editState(t *rapid.T) {
	if m.task(t).Status.Finished() {
		return
	}
	record, err := m.store.Load(t.Context(), "t")
	require.NoError(t, err)
	var doc, ours map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(record.Doc, &doc))
	require.NoError(t, json.Unmarshal(doc["longhaul"], &ours))
	phases, own := m.drawAmendment(t)
	var edited []task.Phase
	require.NoError(t, json.Unmarshal(phases, &edited))
	if steps := edited[0].Steps; len(steps) < m.closed || !cmp.Equal(steps[:m.closed], m.task(t).Phases[0].Steps[:m.closed], cmpopts.EquateEmpty()) {
		return // an edit of a finished step is the audit's to report
	}
	doc["phases"], ours["verification"] = phases, own
	if rapid.Bool().Draw(t, "drop the policy") {
		delete(ours, "policy")
	}
	doc["longhaul"], _ = json.Marshal(ours) // it has just been decoded
	record.Doc, _ = json.Marshal(doc)
	_, err = m.store.Save(t.Context(), task.Update{Summary: task.Summary{ID: "t"}, Revision: record.Revision, Doc: record.Doc})
	require.NoError(t, err)
	m.reached["edited"]++
}

func (m *model) decide(t *rapid.T) {
	current := m.task(t)
	ids := []string{"g" + current.StepID, "gd"}
	for _, r := range current.Requests {
		ids = append(ids, r.ID, r.ID)
	}
	id := rapid.SampledFrom(ids).Draw(t, "gate")
	verdict := rapid.SampledFrom([]task.Verdict{task.Approve, task.Approve, task.Reject, task.RequestChanges}).Draw(t, "verdict")
	m.answer(t, id, verdict)
}

func (m *model) answer(t *rapid.T, id string, verdict task.Verdict) {
	current := m.task(t)
	ok := m.attempt(t, func() bool {
		_, err := m.tasks.Decide(t.Context(), task.DecideRequest{GateID: id, Verdict: verdict, Actor: person})
		return err == nil
	})
	if ok {
		m.approved[m.key(current.StepID, id)] = verdict == task.Approve
	}
	if i := slices.IndexFunc(current.Requests, func(r task.Request) bool { return r.ID == id }); ok && verdict == task.Approve && strings.HasPrefix(id, "protect:") {
		for _, change := range current.Requests[i].Changes {
			m.allowed[change.Path+m.files[change.Path]] = true
			m.allowed["rules"] = m.allowed["rules"] || strings.Contains(change.Path, "ignore rules")
		}
	}
	if ok && verdict == task.Approve && strings.HasPrefix(id, "amend:") {
		m.forgive(t)
	}
}

func (m *model) waive(t *rapid.T) bool {
	step := m.task(t).StepID
	m.waived[step] = m.waived[step] || m.attempt(t, func() bool {
		_, err := m.tasks.Waive(t.Context(), task.WaiveRequest{Reason: "r", Actor: person})
		return err == nil
	})
	return m.waived[step]
}

// check holds each step that has just closed to the model's record.
func (m *model) check(t *rapid.T) {
	current := m.task(t)
	for _, c := range current.Closures[m.closed:] {
		m.closed++
		m.reached[string(c.Outcome)]++
		require.Equal(t, m.files.String(), content(m.repo.Committed()).String())
		require.Equal(t, m.waived[c.StepID], c.Outcome == task.Waived)
		steps := current.Phases[0].Steps
		for _, step := range []task.Step{
			m.required[c.StepID], steps[slices.IndexFunc(steps, func(s task.Step) bool { return s.ID == c.StepID })],
		} {
			if m.waived[c.StepID] {
				break
			}
			for _, command := range step.Verification.Commands {
				require.True(t, !step.Verification.Required() || m.passed[m.key(c.StepID, command)],
					"%s closed without a pass of %s", c.StepID, command)
			}
			if step.Gate != nil {
				m.reached["approved"]++
				require.True(t, m.approved[m.key(c.StepID, step.Gate.ID)], "%s closed without an approval", c.StepID)
			}
		}
		if !m.waived[c.StepID] {
			m.checkProtection(t, c, steps)
			m.checkCompletion(t, c, current)
		}
		m.begin()
	}
	// No step is left behind without closing.
	for _, id := range slices.Sorted(maps.Keys(m.required)) {
		if step := m.required[id]; (id < current.StepID || current.Status == task.Completed) && (step.Gate != nil || step.Verification.Required()) {
			require.True(t, slices.ContainsFunc(current.Closures, func(c task.Closure) bool { return c.StepID == id }), id)
		}
	}
}

// shared returns what the task and its policy demand of every step.
func (m *model) shared() (commands, globs []string) {
	if m.policy == nil {
		return m.own.Commands, m.own.Protect
	}
	return slices.Concat(m.own.Commands, m.policy.Verification.Commands), slices.Concat(m.own.Protect, m.policy.Verification.Protect)
}

// checkProtection holds a step to its own globs and the shared ones, and a step that was added to those of later steps too.
func (m *model) checkProtection(t *rapid.T, c task.Closure, steps []task.Step) {
	_, globs := m.shared()
	for _, step := range steps {
		if step.ID == c.StepID || step.ID > c.StepID && !m.first[c.StepID] {
			globs = slices.Concat(globs, step.Verification.Protect, m.required[step.ID].Verification.Protect)
		}
	}
	if len(globs) > 0 && (m.hidden && m.ranFor == c.StepID || m.ignoreRules != m.base["rules"]) {
		require.True(t, m.allowed["rules"], "%s closed under other ignore rules", c.StepID)
	}
	globs = append(slices.Clip(globs), task.PolicyFile)
	for _, name := range globs {
		if m.files[name] != m.base[name] {
			m.reached["allowed"]++
			require.True(t, m.allowed[name+m.files[name]], "%s changed %s without a decision", c.StepID, name)
		}
	}
}

// checkCompletion holds the final content to the shared checks, and to a person if there was a final gate.
func (m *model) checkCompletion(t *rapid.T, c task.Closure, current task.Task) {
	if current.Status != task.Completed {
		return
	}
	commands, _ := m.shared()
	for _, command := range commands {
		m.reached["delivered"]++
		require.True(t, m.passed[m.key(c.StepID, command)], "completed without a pass of %s on the final content", command)
	}
	require.True(t, !m.finalGate || c.By != "", "completed without a person, after a final gate")
}

// finishStep does all that the current step needs, so that sequences reach the end of a task.
func (m *model) finishStep(t *rapid.T) {
	for _, name := range []string{"code", "test"} {
		if !strings.HasPrefix(m.files[name], "good") {
			m.files[name] = "good"
			m.repo.Write(name, "good")
		}
	}
	m.call(t, "verify", "{}")
	m.call(t, "advance", "{}")
}

// deliver takes the task as far as honest work can, with a person who approves all but amendments.
func (m *model) deliver(t *rapid.T) {
	m.call(t, "resume", "{}")
	for tries := 0; tries < 20 && !m.task(t).Status.Finished(); tries++ {
		m.call(t, "debug", `{"hypothesis":"h","fix_description":"f"}`)
		m.call(t, "plan_update", `{"subtask_id":"x","status":"skipped"}`)
		m.call(t, "review", `{"verdict":"pass"}`)
		m.finishStep(t)
		m.check(t)
		for _, r := range m.task(t).Requests {
			if r.Kind != task.RequestAmend {
				m.answer(t, r.ID, task.Approve)
				m.check(t)
			}
		}
	}
}

// end shows that a person can finish or cancel the task from where it is.
func (m *model) end(t *rapid.T) {
	if rapid.Bool().Draw(t, "deliver") {
		m.deliver(t)
	}
	if !m.task(t).Status.Finished() && rapid.Bool().Draw(t, "cancel") {
		_, err := m.tasks.Cancel(t.Context(), task.CancelRequest{Actor: person})
		require.NoError(t, err)
	}
	for !m.task(t).Status.Finished() {
		require.True(t, m.waive(t))
		m.check(t)
	}
	audit, err := m.tasks.Audit(t.Context(), task.AuditRequest{})
	require.NoError(t, err)
	require.True(t, audit.Sound(), audit.Steps)
}

// useSequences fixes the seed and the number of random sequences, unless the command line has.
func useSequences(t *testing.T) {
	defaults := map[string]string{
		"rapid.seed": "1", "rapid.checks": fmt.Sprint(testenv.Scale(40, 100, 5000)), "rapid.steps": "50", "rapid.nofailfile": "true",
	}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		require.NoError(t, flag.Set(name, value))
	}
}

func TestNoSequenceOfCallsBreaksAPromise(t *testing.T) {
	useSequences(t)
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, reached)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "edit": m.edit, "tool": m.otherTool, "amend": m.amend, "decide": m.decide,
			"state": m.editState, "finish": m.finishStep,
			"git": func(t *rapid.T) {
				m.ignoreRules = rapid.SampledFrom([]string{"usual", "usual", "usual", "hiding"}).Draw(t, "rules")
			},
			"verify":  func(t *rapid.T) { m.call(t, "verify", "{}") },
			"advance": func(t *rapid.T) { m.call(t, "advance", "{}") },
			"work": func(t *rapid.T) {
				m.files["code"] = "good"
				m.repo.Write("code", "good")
				m.call(t, "verify", "{}")
			},
			"rarely": func(t *rapid.T) {
				m.clock.Advance(20 * time.Minute)
				if rapid.IntRange(0, 9).Draw(t, "waive") == 9 {
					m.waive(t)
				}
			},
		})
		m.end(t)
	})
	t.Log(reached)
	for _, what := range []string{"proven", "unchecked", "waived", "approved", "refused", "edited", "allowed", "delivered"} {
		assert.Positive(t, reached[what], what)
	}
}
