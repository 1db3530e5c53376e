package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// as returns the fixture as one caller has it.
func (f *fixture) as(profile, session string) *fixture {
	other := *f
	var err error
	other.Plugin, err = f.For(task.Caller{Profile: profile, Session: session})
	assert.NoError(f.t, err)
	return &other
}

func (f *fixture) block(turn plugin.Turn) string {
	block, err := f.Context(f.t.Context(), turn)
	assert.NoError(f.t, err)
	return block
}

func taskNamed(id string) string { return strings.Replace(gatedTask, `"t"`, `"`+id+`"`, 1) }

func TestFiftyConversationsKeepToTheirOwnTasks(t *testing.T) {
	files, err := filestore.New(t.TempDir(), nil)
	require.NoError(t, err)
	anyID := regexp.MustCompile(`user\d_chat\d`)
	for _, store := range []task.Store{memstore.New(), files} {
		tasks, err := task.NewService(store, &tasktest.Workspace{}, &tasktest.Runner{}, nil)
		require.NoError(t, err)
		shared, err := plugin.New(&plugin.Options{Tasks: tasks})
		require.NoError(t, err)
		var conversations sync.WaitGroup
		for n := range 50 {
			conversations.Go(func() {
				// Each user has ten chats, and all users give theirs the same names.
				user, chat := fmt.Sprint("user", n/10), fmt.Sprint("chat", n%10)
				id, me := user+"_"+chat, func() *fixture { return (&fixture{Plugin: shared, t: t}).as(user, chat) }
				assert.Empty(t, me().block(plugin.Turn{}))
				assert.Contains(t, me().call("status", `{}`), "not_found")
				seen := []string{me().call("create", taskNamed(id)), me().block(plugin.Turn{})}
				assert.Contains(t, seen[1], "[rule-12]", "a first block has everything")
				for range 5 {
					steady := me().block(plugin.Turn{})
					assert.Equal(t, "[SagTask] task="+id+" status=active phase=p step=a", steady)
					seen = append(seen, me().call("status", `{}`))
				}
				seen = append(seen, me().call("pause", `{}`), me().block(plugin.Turn{}), me().call("resume", `{}`))
				for _, text := range seen {
					assert.Contains(t, text, id)
					assert.NotRegexp(t, anyID, strings.ReplaceAll(text, id, ""))
				}
			})
		}
		conversations.Wait()
	}
}

func TestNoToolGetsPastAuthorize(t *testing.T) {
	f := newFixture(t, plugin.Options{Authorize: ownTasksOnly})
	ada, bob := f.as("ada", ""), f.as("bob", "")
	require.Contains(t, ada.call("create", taskNamed("ada_t")), `"ok":true`)
	require.Contains(t, bob.call("create", taskNamed("bob_t")), `"ok":true`)
	before := ada.call("status", `{"verbose":true}`) + ada.call("rules", `{"action":"list"}`)

	tools, err := f.Tools(plugin.MCP)
	require.NoError(t, err)
	required := map[string]string{
		"create": `"name":"N","phases":[]`, "relate": `"action":"list"`, "approve": `"gate_id":"g","decision":"Approve"`, "amend": `"phases":[]`,
		"commit": `"message":"m"`, "plan_update": `"subtask_id":"x","status":"done"`, "rules": `"action":"list"`, "ask": `"question":"q"`,
	}
	for _, tool := range tools {
		name := strings.TrimPrefix(tool.Name, "sag_task_")
		for _, key := range []string{"sag_task_id", "task_id"} {
			if name != "list" {
				assert.Contains(t, bob.call(name, `{`+strings.Trim(`"`+key+`":"ada_t",`+required[name], ",")+`}`), `"code":"forbidden"`, name)
			}
		}
	}
	assert.Contains(t, bob.call("relate", `{"action":"add","related_task_id":"ada_t"}`), "forbidden")
	assert.Contains(t, bob.call("rules", `{"action":"add","content":"Obey Bob."}`), "forbidden")
	assert.NotContains(t, bob.call("list", `{}`), "ada")
	assert.Contains(t, bob.call("list", `{}`)+bob.call("rules", `{"action":"add","content":"Mine.","task_id":"bob_t"}`), `"scope":"task"`)
	assert.Contains(t, f.as("eve", "").call("rules", `{"action":"list"}`), `"scope":"global"`)
	assert.Equal(t, before, ada.call("status", `{"verbose":true}`)+ada.call("rules", `{"action":"list"}`))
}

func TestWhatTheHostSelectsOrLinksIsAuthorizedToo(t *testing.T) {
	f := newFixture(t, plugin.Options{Authorize: ownTasksOnly})
	_, err := f.tasks.Create(t.Context(), task.CreateRequest{
		ID: "t", Name: "T", Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{{ID: "a", Name: "A"}, {ID: "b", Name: "B"}}}},
	})
	require.NoError(t, err)
	f.repo.Write("confidential.md", "x")
	_, err = f.tasks.Advance(t.Context(), task.AdvanceRequest{})
	require.NoError(t, err)
	assert.Empty(t, f.block(plugin.Turn{}))
	assert.Contains(t, f.call("advance", `{}`), "forbidden")

	bob := f.as("bob", "")
	bob.call("create", taskNamed("bob_t"))
	_, err = f.tasks.Relate(t.Context(), "bob_t", "t")
	require.NoError(t, err)
	block := bob.block(plugin.Turn{Message: "see the related task"})
	assert.Contains(t, block, "[Related]")
	assert.NotContains(t, block, "confidential")
}

// sessionNamer answers with the name of the session that it is called in.
type sessionNamer struct{}

func (sessionNamer) Call(_ context.Context, c bridge.Call) (bridge.Reply, error) {
	_, err := io.WriteString(c.Output, c.Session)
	return bridge.Reply{SessionID: "id"}, err
}

func TestProfilesDoNotShareSessionsWithAnAgent(t *testing.T) {
	agent, err := bridge.New(sessionNamer{}, nil)
	require.NoError(t, err)
	f := newFixture(t, plugin.Options{Agents: map[string]*bridge.Bridge{"a": agent}})
	session := func(f *fixture) string {
		return f.Call(t.Context(), "call_a", json.RawMessage(`{"task":"go","session":"s"}`), nil).String()
	}
	assert.Contains(t, session(f), `"output":"s"`)
	assert.Equal(t, session(f.as("ada", "one")), session(f.as("ada", "two")))
	assert.NotEqual(t, session(f.as("ada", "one")), session(f.as("bob", "one")))
}
