package sessionwatch_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/longhaul/longhaul/adapters/sessionwatch"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// records returns a line for each type. A "noise" is long, and does not compress.
func records(types string) (lines []string) {
	for kind := range strings.FieldsSeq("session permission/preset " + types) {
		var data strings.Builder
		for kind == "noise" && data.Len() < 100_000 {
			data.WriteString(rand.Text())
		}
		lines = append(lines, fmt.Sprintf(`{"type":%q,"seq":%d,"data":{"text":"%s \"type\":\"turn/end\""}}`+"\n", kind, len(lines), &data))
	}
	return lines
}

func frames(t testing.TB, lines []string) string {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	var log []byte
	for _, line := range lines {
		log = encoder.EncodeAll([]byte(line), log)
	}
	return string(log)
}

func open(t testing.TB, dir testenv.Dir) *sessionwatch.Folder {
	folder, err := sessionwatch.New(dir.Path, nil)
	require.NoError(t, err)
	return folder
}

func states(t *testing.T, folder *sessionwatch.Folder) map[string]bridge.State {
	observations, err := folder.Scan(t.Context())
	require.NoError(t, err)
	found := map[string]bridge.State{}
	for _, o := range observations {
		found[o.Session] = o.State
	}
	return found
}

func TestLogsPlainAndCompressed(t *testing.T) {
	for types, want := range map[string]bridge.State{
		"":                                  bridge.Finished,
		"turn/start step/start":             bridge.Working,
		"turn/start turn/end session/title": bridge.Finished,
		"turn/start turn/end turn/start":    bridge.Working,
		"turn/start approval/asked":         bridge.Waiting,
		"turn/start approval/asked approval/decided":                            bridge.Working,
		"turn/start approval/asked approval/asked approval/decided":             bridge.Waiting,
		"turn/start approval/asked noise noise approval/asked approval/decided": bridge.Waiting,
		"turn/start approval/asked turn/end":                                    bridge.Finished,
		"turn/start noise noise noise turn/end noise noise":                     bridge.Finished,
		"turn/end noise turn/start noise noise noise":                           bridge.Working,
	} {
		dir, lines := testenv.NewDir(t), records(types)
		torn := frames(t, records("noise")[2:])[:50]
		dir.Write("--p--/plain/session.jsonl", strings.Join(lines, "")+`{"type":"turn/`)
		dir.Write("--p--/zstd/session.jsonl.zstd", frames(t, lines)+torn)
		assert.Equal(t, map[string]bridge.State{"--p--/plain": want, "--p--/zstd": want}, states(t, open(t, dir)), types)
	}
}

func TestWhichFilesAreSessions(t *testing.T) {
	dir := testenv.NewDir(t)
	dir.Write("p/a/session.jsonl", strings.Join(records("turn/start"), ""))
	dir.Write("p/a/session.v10.jsonl.zstd", frames(t, records("turn/start turn/end")))
	dir.Write("p/a/session.v2.jsonl", strings.Join(records("turn/start"), ""))
	dir.Write("p/a/spill/tool.log", "")
	dir.Write("p/b/session.jsonl.zstd", "a later format")
	dir.Write("other/agent.log", "anything")
	dir.Write("other/notes.txt", "")
	dir.Write("p/c/session.jsonl", "")
	dir.Write("p/d/session.jsonl.zstd",
		frames(t, records("turn/start"))+frames(t, records("noise")[2:])[:50]+frames(t, records("turn/end")[2:]))
	assert.Equal(t, map[string]bridge.State{
		"p/a": bridge.Finished, "p/b": bridge.Unknown, "p/c": bridge.Finished, "p/d": bridge.Finished,
	}, states(t, open(t, dir)))
	assert.Equal(t, map[string]bridge.State{"agent.log": bridge.Unknown}, states(t, open(t, dir.Sub("other"))))
}

func TestFolderThatAppearsOrIsReplacedIsPickedUp(t *testing.T) {
	defer goleak.VerifyNone(t)
	dir := testenv.NewDir(t).Sub("dsh/sessions")
	folder := open(t, dir)
	assert.Empty(t, states(t, folder))

	var moved sync.Map
	ctx, cancel := context.WithCancel(t.Context())
	watched := make(chan error)
	go func() { watched <- folder.Watch(ctx, func(session string) { moved.Store(session, true) }) }()
	for _, session := range []string{"p/first", "q/after-a-rename", "q/after-a-removal"} {
		require.Eventually(t, func() bool {
			dir.Write(session+"/session.jsonl", strings.Join(records("turn/start"), ""))
			_, seen := moved.Load(session)
			return seen
		}, time.Minute, 20*time.Millisecond)
		assert.Equal(t, map[string]bridge.State{session: bridge.Working}, states(t, folder))
		if session == "p/first" {
			require.NoError(t, os.Rename(dir.Join(".."), dir.Join("../../old")))
		}
		dir.Remove(".")
	}
	cancel()
	require.NoError(t, <-watched)
}

func TestOneMonitorForAFolderByAnyName(t *testing.T) {
	dir := testenv.NewDir(t)
	dir.Symlink("link", dir.Path)
	release, err := open(t, dir.Sub("new")).TryLock(t.Context())
	require.NoError(t, err)
	_, err = open(t, dir.Sub("link/new")).TryLock(t.Context())
	require.ErrorIs(t, err, bridge.ErrWatched)
	release()
	release, err = open(t, dir.Sub("link/new")).TryLock(t.Context())
	require.NoError(t, err)
	release()
}

func TestAQuestionToTheUserIsAWait(t *testing.T) {
	dir := testenv.NewDir(t)
	asked := strings.Join(records("turn/start"), "") + `{"type":"tool/call","data":{"name":"ask_user_question"}}` + "\n" + records("session/title")[2]
	dir.Write("--p--/asked/session.jsonl", asked)
	dir.Write("--p--/answered/session.jsonl", asked+records("tool/result")[2])
	assert.Equal(t, map[string]bridge.State{"--p--/asked": bridge.Waiting, "--p--/answered": bridge.Working}, states(t, open(t, dir)))
}
