package board_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/board"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestTheBoardSignsWhatItShows(t *testing.T) {
	f, key := start(t, gated("true"), task.Step{ID: "b", Name: "B"}), testenv.NewKey(t)
	host, err := local.Open(f.pool.Path, &local.Options{Signers: []string{"owner " + key.Public}})
	require.NoError(t, err)
	var signer task.Signer
	f.tasks = host.Tasks
	f.board, err = board.New(f.tasks, &board.Options{
		Identify: func(*http.Request) string { return "reviewer" }, Signer: func(*http.Request) task.Signer { return signer },
	})
	require.NoError(t, err)
	f.ask("")
	assert.Contains(t, f.get(gatePage), "this board has no key")
	assert.Contains(t, f.refused(http.StatusForbidden, gatePage, f.form(gatePage, "decide", "verdict", "Approve")),
		"longhaul approve t g --key")

	signer = signatures.NewSigner(key)
	page := f.get(gatePage)
	f.post(gatePage, f.form(gatePage, "decide", "verdict", "Approve"))
	decision := f.task().Decisions[0]
	assert.Equal(t, "owner via board", decision.Who())
	assert.Contains(t, page, `<pre id="statement">`+decision.Statement)

	const taskPage = "/task?task=t"
	f.post(taskPage, f.form(taskPage, "waive", "do", "waive", "text", "Enough"))
	assert.Contains(t, f.task().Decisions[1].Statement, "verdict=waive ends=task")
}
