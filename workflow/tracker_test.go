package workflow_test

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/workflow"
)

func project(t *testing.T, cfg workflow.Config, files ...string) *workflow.Workflow {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(files, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	w, err := workflow.New(fsys, &cfg)
	require.NoError(t, err)
	return w
}

func TestWhatOnlyLooksLikeACommentOrABox(t *testing.T) {
	for todo, open := range map[string]int{
		"- [ ] strip <!-- from html\n- [ ] b\n- [ ] c\n":                3,
		"- [ ] strip <!-- from html\n- [ ] b\n<!-- - [ ] c -->\n":       2,
		"- [ ] strip <!-- from html\n- [ ] a --> b\n":                   2,
		"- **- [ ]**: how a job is written\n- **[ ]**: open\n- [ ] a\n": 1,
		"- **[ ] urgent**\n- - [ ] nested\n-[ ] tight\n":                3,
	} {
		status, err := project(t, workflow.Config{}, "TODO.md", todo).Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, open, status.Todo.Open, todo)
	}
}

func TestAnOpenJobKeepsItsTextAmongFinishedOnes(t *testing.T) {
	todo := strings.Repeat("## A job [done]\n\n### Why\n\n"+strings.Repeat("It was needed. ", 40)+"\n\n", 14) +
		"## Last job\n\n" + strings.Repeat("Still to do. ", 60) + "\n"
	trackers, err := project(t, workflow.Config{}, "TODO.md", todo).Trackers(t.Context())
	require.NoError(t, err)
	assert.Contains(t, trackers, "Still to do.")
	assert.Contains(t, trackers, "left out")
}

func TestThePackagesOwnTrackerAndOnesThatAreNamed(t *testing.T) {
	w := project(t, workflow.Config{Dir: "packages/api/src", Roadmap: ".planning/ROADMAP.md"},
		"TODO.md", "- [ ] of the root\n", "packages/api/todo.md", "- [ ] of the api\n",
		"packages/web/TODO.md", "- [ ] of the web\n", ".planning/ROADMAP.md", "Far off\n")
	trackers, err := w.Trackers(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, `(?s)of the api.*of the root.*Far off`, trackers)
	assert.NotContains(t, trackers, "of the web")
	status, err := w.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "packages/api/todo.md", status.Nearest.Path)
}
