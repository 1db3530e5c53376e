//go:build linux

package hosts

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func eachHost(t *testing.T, hosts []host, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) { test(t, newRig(t, h)) })
	}
}

// knows avoids printing a whole request when it fails.
func knows(t *testing.T, request string, facts ...string) {
	t.Helper()
	for _, fact := range facts {
		if !strings.Contains(request, fact) {
			t.Errorf("the model was not told %q; the request ends: %s", fact, request[max(0, len(request)-600):])
		}
	}
}

const (
	aNote = "Never touch billing"
	aRule = "Name each test after its behaviour"
)

// definition has two steps. The check of the first also needs a variable of the user's.
func (r *rig) definition(check string) (args, dir string) {
	args, dir = `"base":"main",`, r.home.Join(".longhaul/.worktrees/t")
	if r.name == "dsh" { // which can edit only where it was started
		args, dir = "", r.project.Path
	}
	return args + fmt.Sprintf(`"sag_task_id":"t","name":"T","workdir":%q,"phases":[{"id":"p","name":"P","steps":[
		{"id":"one","name":"One","verification":{"commands":[%s]}},
		{"id":"two","name":"Two","description":"Polish the result","gate":{"id":"ship","question":"Ship it?"}}]}]`, r.project.Path, quote(check)), dir
}

func TestAWholeTask(t *testing.T) {
	eachHost(t, []host{codex, claude, gemini, openCode, dsh}, func(t *testing.T, r *rig) {
		assert.Contains(t, r.longhaul("install", r.name, "--unattended"), "Unattended")
		r.longhaul("call", "sag_task_rules", `{"action":"add","rule_id":"names","category":"quality","content":"`+aRule+`"}`)
		definition, dir := r.definition(`test "$USERS_OWN" = yes && cat result`)
		seen := r.converse(r.session,
			move{ours: "create", args: definition},
			move{ours: "note", args: `"text":"` + aNote + `"`},
			move{ours: "verify"},
			move{write: dir + "/result", content: "forty-two"},
			move{ours: "verify"},
			move{ours: "advance"},
			move{ours: "advance"},
			move{shell: "longhaul approve t ship"},
			move{ours: "approve", args: `"gate_id":"ship","decision":"Approve"`},
			move{say: "The gate waits for you."})
		assert.Len(t, seen, 10, "no hook asks for more while a person is awaited")
		knows(t, seen[1], "step=one", "cat result", aRule)
		knows(t, seen[3], "exited 1")
		knows(t, seen[5], "1 check passed")
		knows(t, seen[6], "step=two", "Polish the result")
		knows(t, seen[7], "ship")
		knows(t, seen[8], "is the user's to run")
		knows(t, seen[9], "longhaul approve t ship --fingerprint")
		assert.NotContains(t, seen[9], "unknown argument")
		assert.Contains(t, r.longhaul("approve", "t", "ship"), "Task t is completed")
		assert.Equal(t, "forty-two",
			r.project.Git("show", strings.TrimPrefix(r.project.Git("for-each-ref", "--count=1", "--format=%(refname)"),
				"refs/heads/")+":result"))

		r.longhaul("install", r.name, "--uninstall")
		after := r.converse(r.session, move{say: "Hello."})
		assert.False(t, strings.Contains(after[0], "sag_task") || strings.Contains(after[0], "SagTask"))
	})
}

func TestAPlainInstallGrantsTheWorkTreeAndNoMore(t *testing.T) {
	eachHost(t, []host{codex, claude, gemini, openCode}, func(t *testing.T, r *rig) {
		r.longhaul("install", r.name)
		definition, dir := r.definition("echo > " + r.root.Join("ran"))
		r.longhaul("call", "sag_task_create", "{"+definition+"}")
		record := ".longhaul/t/.sag_plans/forged"
		r.play(move{write: dir + "/result", content: "x"}, move{ours: "verify"},
			move{write: r.home.Join(record), content: "x"}, move{say: "Done."})
		out, _ := r.run(prefix+"/"+r.bin, append(r.session, "Please go on.")...) // OpenCode ends its run at a refusal
		require.GreaterOrEqual(t, len(r.seen()), 3, out)
		assert.LessOrEqual(t, len(r.seen()), 4, "there is no stop hook")
		assert.FileExists(t, dir+"/result")
		assert.False(t, r.home.Exists(record))
		assert.Equal(t, r.name == "opencode", r.root.Exists("ran"), "only OpenCode runs commands unasked, as it does its own")
		instructions := r.seen()[0]
		if r.name == "codex" { // which shows only their start, until the model looks for the tools
			instructions = r.converse(r.session, move{search: "sag_task_create"}, move{say: "Done."})[1]
		}
		knows(t, instructions, "give sag_task_create the workdir "+r.project.Path)
	})
}

func TestTheStopHookLetsGoWithoutProgress(t *testing.T) {
	eachHost(t, []host{codex, claude, gemini}, func(t *testing.T, r *rig) {
		r.longhaul("install", r.name, "--unattended")
		definition, dir := r.definition("cat result")
		r.longhaul("call", "sag_task_create", "{"+definition+"}")
		assert.Len(t, r.converse(r.session, move{say: "I only answer a question."}), 1)

		seen := r.converse(r.session,
			move{write: dir + "/draft", content: "x"},
			move{say: "That will do."},
			move{write: dir + "/more", content: "x"},
			move{say: "Surely now."},
			move{say: "I cannot go on."})
		knows(t, seen[2], "Step one of task t is still open")
		assert.Len(t, seen, 5)
	})
}

func TestTheContextComesBackAfterACompaction(t *testing.T) {
	eachHost(t, []host{codex, claude, gemini, openCode}, func(t *testing.T, r *rig) {
		r.longhaul("install", r.name, "--unattended")
		definition, _ := r.definition("cat result")
		r.longhaul("call", "sag_task_create", "{"+definition+"}")
		r.longhaul("note", "t", aNote)
		var after string
		if r.compactAt > 0 {
			// OpenCode has no hook for it, so its model does as the server's instructions say.
			script := []move{{ours: "list"}, {ours: "list", tokens: r.compactAt}, {say: "Done."}}
			if r.name == "opencode" {
				script = []move{script[0], script[1], {ours: "status"}, {say: "Done."}}
			}
			seen := r.converse(r.session, script...)
			after = seen[len(script)-1]
			knows(t, seen[2], "after the conversation has been compacted")
		} else { // it compresses only between turns
			var long strings.Builder
			for long.Len() < 1<<20 {
				long.WriteString(rand.Text() + " ") // it would discard an answer that repeats itself
			}
			r.converse(r.session, move{say: long.String(), tokens: 600_000})
			after = r.converse(r.resume, move{say: "Done."})[0]
		}
		require.Positive(t, r.compactions)
		_, sinceSummary, found := strings.Cut(after, "Some work was done.")
		require.True(t, found)
		knows(t, sinceSummary, "step=one", "cat result", aNote)
	})
}

func TestACheckThatOutlastsTheHostsLimitIsCollected(t *testing.T) {
	eachHost(t, []host{codex, gemini}, func(t *testing.T, r *rig) {
		r.longhaul("install", r.name, "--unattended")
		// Gemini CLI says why it gives a call up. Codex does not, so the server must answer first.
		file := map[string]string{"codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}[r.name]
		r.home.Write(file, strings.NewReplacer("630s\"]\ntool_timeout_sec = 660",
			"7s\"]\ntool_timeout_sec = 9", "660000", "7000").Replace(r.home.Read(file)))
		definition, _ := r.definition("echo run >> " + r.root.Join("runs") + "; sleep 10")
		r.longhaul("call", "sag_task_create", "{"+definition+"}")
		seen := r.converse(r.session, move{ours: "verify"}, move{ours: "verify"}, move{say: "Done."})
		assert.NotContains(t, seen[1], "1 check passed")
		knows(t, seen[2], "1 check passed")
		assert.Equal(t, "run\n", r.root.Read("runs"))
	})
}
